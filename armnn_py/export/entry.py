"""The object file: an image's code and data behind two C functions."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

import numpy as np

from armnn_py.backends.cpu_acc.driver import Call
from armnn_py.backends.cpu_acc.image import Image
from armnn_py.backends.cpu_acc.jit import ALIGNMENT, parse, target_machine
from armnn_py.backends.cpu_acc.store import ConstantStore
from armnn_py.backends.lowering.views import View
from armnn_py.export.interface import Interface
from armnn_py.graph import Array, OutputSlot

BAD_ARENA = -1
"""What a run returns for an arena that is null or misaligned. Check number n, from 1, returns n."""


def object_file(name: str, image: Image, interface: Interface) -> bytes:
    module = parse("\n".join([image.source(), *_Entry(name, image, interface).source()]), image.target.cpu)
    # Only the two functions are visible, so that any number of models link into one program.
    module.get_function("run").linkage = "internal"
    module.name = name
    module.verify()
    return bytes(target_machine(image.target.cpu).emit_object(module))


class _Entry:
    def __init__(self, name: str, image: Image, interface: Interface) -> None:
        self._name, self._image, self._interface = name, image, interface
        self._data: list[str] = []

    def source(self) -> Iterator[str]:
        newline = "\n"
        yield f"""
define i64 @{self._name}_arena_size() nounwind {{
  ret i64 {self._image.arena_size}
}}

define i32 @{self._name}_run(ptr %inputs, ptr %outputs, ptr %arena) nounwind {{
entry:
  %call = alloca [{ctypes.sizeof(Call)} x i8], align 8
  %address = ptrtoint ptr %arena to i64
  %excess = and i64 %address, {ALIGNMENT - 1}
  %misaligned = icmp ne i64 %excess, 0
  %missing = icmp eq ptr %arena, null
  %bad = or i1 %misaligned, %missing
  br i1 %bad, label %refuse, label %start
refuse:
  ret i32 {BAD_ARENA}
start:
  {newline.join([*self._copy_inputs(), *self._run(), *self._check(), *self._copy_outputs()])}
  ret i32 0
}}
"""
        yield from self._data

    def _embedded(self, data: Array) -> str:
        """The name of a read-only copy."""
        label, text = f"@data.{len(self._data)}", np.ascontiguousarray(data).tobytes().hex("\\")
        escaped = text and "\\" + text
        self._data.append(f'{label} = private constant [{data.nbytes} x i8] c"{escaped}", align {ALIGNMENT}')
        return label

    def _in_arena(self, label: str, view: View) -> str:
        return f"%{label} = getelementptr i8, ptr %arena, i64 {self._image.schedule.memory.offsets[view.buffer]}"

    def _copy_inputs(self) -> Iterator[str]:
        """Kernels read whole vectors past a tensor's end, which the caller's memory may not allow."""
        for number, port in enumerate(self._interface.inputs):
            label, source = f"input{number}", f"%input{number}"
            yield from _entry_of("inputs", number, label)
            if port.initial is not None:
                yield f"%{label}.null = icmp eq ptr {source}, null"
                yield f"%{label}.chosen = select i1 %{label}.null, ptr {self._embedded(port.initial)}, ptr {source}"
                source += ".chosen"
            yield self._in_arena(f"{label}.place", View.of_slot(port.slot))
            yield _copy(f"%{label}.place", source, port.slot)

    def _run(self) -> Iterator[str]:
        image = self._image
        stored = image.constants(ConstantStore())
        tables = (np.array(each, np.int64) for each in image.table(stored))
        constants, steps, bounds = (f"ptr {self._embedded(each)}" for each in (stored.block, *tables))
        fields = {"arena": "ptr %arena", "constants": constants, "steps": steps, "bounds": bounds}
        fields |= {"chunks": f"i64 {image.schedule.threads}", "last_phase": f"i64 {len(image.schedule.phases)}"}
        for field, *_ in Call._fields_:
            yield f"%{field}.at = getelementptr i8, ptr %call, i64 {getattr(Call, field).offset}"
            yield f"store {fields.get(field, 'i64 0')}, ptr %{field}.at"
        yield "%cancelled = call i32 @run(ptr %call)"

    def _check(self) -> Iterator[str]:
        for number, check in enumerate(self._image.program.checks, start=1):
            label = f"check{number}"
            yield self._in_arena(f"{label}.place", check.failed)
            yield f"%{label} = load i8, ptr %{label}.place"
            yield f"%{label}.set = icmp ne i8 %{label}, 0"
            yield f"br i1 %{label}.set, label %{label}.failed, label %{label}.passed"
            yield f"{label}.failed:\nret i32 {number}\n{label}.passed:"

    def _copy_outputs(self) -> Iterator[str]:
        for number, port in enumerate(self._interface.outputs):
            label = f"output{number}"
            yield from _entry_of("outputs", number, label)
            if port.slot.value is None:
                yield self._in_arena(f"{label}.place", View.of_slot(port.slot))
            source = f"%{label}.place" if port.slot.value is None else self._embedded(port.slot.value)
            yield _copy(f"%{label}", source, port.slot)


def _entry_of(array: str, number: int, label: str) -> Iterator[str]:
    yield f"%{label}.at = getelementptr ptr, ptr %{array}, i64 {number}"
    yield f"%{label} = load ptr, ptr %{label}.at"


def _copy(destination: str, source: str, slot: OutputSlot) -> str:
    return f"call void @llvm.memcpy.p0.p0.i64(ptr {destination}, ptr {source}, i64 {slot.info.nbytes}, i1 false)"
