"""From LLVM IR to object code, and from object code to callable addresses."""

from __future__ import annotations

import hashlib
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from armnn_py.backends.cache import cached
from armnn_py.backends.cpu_acc.cpus import Cpu
from armnn_py.errors import BackendError
from armnn_py.forking import delays_forks
from armnn_py.graph import Array

ALIGNMENT = 64
_LONG_COMPILE = 4
"""In modules, each of which takes a fraction of a second."""


def aligned_bytes(size: int) -> Array:
    """Zeroed memory that starts on a cache line."""
    block = np.zeros(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def target_machine(cpu: Cpu) -> Any:
    target = _llvm().Target.from_triple(cpu.triple)
    return target.create_target_machine(cpu.name, cpu.attributes, opt=2, reloc="pic", codemodel="small", jit=True)


def parse(source: str, cpu: Cpu) -> Any:
    module = _llvm().parse_assembly(source, _llvm().create_context())
    module.triple = cpu.triple
    return module


def object_code(source: str, cpu: Cpu) -> bytes:
    """Code generation alone: the builder leaves nothing for LLVM's middle end to do."""
    try:
        module = parse(source, cpu)
        module.verify()
        return bytes(target_machine(cpu).emit_object(module))
    except RuntimeError as error:
        raise BackendError(f"LLVM refused the generated code: {error}") from None


def assembly(source: str, cpu: Cpu) -> str:
    return str(target_machine(cpu).emit_assembly(parse(source, cpu)))


@cache
def _compiler_version() -> str:
    """Changes with LLVM, and with any edit of the generator."""
    here = Path(__file__).parent
    sources = b"".join(
        path.read_bytes() for folder in (here, here.parent / "lowering") for path in sorted(folder.rglob("*.py"))
    )
    return f"{_llvm().llvm_version_info} {hashlib.sha256(sources).hexdigest()}"


class Module(NamedTuple):
    key: str
    """Equal for modules with the same source."""
    source: Callable[[], str]
    """Only called if the cache lacks the key."""


def _objects(cpu: Cpu, modules: Sequence[Module]) -> Iterator[bytes]:
    """Each module's code. On a terminal, a bar shows how far a long compile has come."""
    with ExitStack() as stack:
        bar = None

        def build(position: int) -> bytes:
            nonlocal bar
            is_long = len(modules) - position >= _LONG_COMPILE
            if bar is None and is_long and sys.stderr is not None and sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                bar.add_task("Compiling kernels", total=len(modules))
            if bar is not None:
                bar.update(bar.task_ids[0], completed=position, refresh=True)
            return object_code(modules[position].source(), cpu)

        for position, module in enumerate(modules):
            key = f"{_compiler_version()} {cpu.triple} {cpu.name} {cpu.attributes} {module.key}"
            yield cached(key, partial(build, position))


class Library:
    """Modules linked into this process, until the library is collected."""

    @delays_forks
    def __init__(self, cpu: Cpu, modules: Sequence[Module]) -> None:
        # Code reaches its constants by 32-bit distances. llvmlite's memory manager gives each object one block, where
        # LLVM's own maps each section wherever there is room, which may be on either side of a large array.
        self._engine = _llvm().create_mcjit_compiler(parse("", cpu), target_machine(cpu), use_lmm=True)
        for code in _objects(cpu, modules):
            self._engine.add_object_file(_llvm().ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        # In a garbage cycle the module's context could be finalized before the engine that still uses it.
        weakref.finalize(self, _close, self._engine).atexit = False

    @delays_forks
    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


@delays_forks
def _close(engine: Any) -> None:
    engine.close()
