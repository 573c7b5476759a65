"""What a backend offers the optimizer and the runtime. The built-in backends use nothing else."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from armnn_py.errors import ArgumentError, CancelledError, ExecutionError, contained
from armnn_py.graph import Array, Layer, OutputSlot, TensorInfo

INTERFACE_VERSION = 1
"""Goes up whenever a backend written for the last one could break."""

Plan = TypeVar("Plan")
Group = tuple[Layer[Any], ...]
"""Layers that run as one step, in the order of the data."""


class Level(StrEnum):
    """What `show` can print, from the top down. The first two are the optimizer's, and the others the backends'."""

    GRAPH = "graph"
    OPTIMIZED = "optimized"
    KERNELS = "kernels"
    SCHEDULE = "schedule"
    LLVM = "llvm"
    ASM = "asm"
    OPENCL = "opencl"

    @property
    def comment(self) -> str:
        """What starts a line of comment."""
        return {Level.LLVM: ";", Level.OPENCL: "//"}.get(self, "#")


@dataclass(frozen=True)
class Settings:
    """What the caller of `compile` asked of every backend."""

    threads: int = 1
    exact: bool = False
    """Quantized results must have CpuRef's bits; a backend declines the layers for which it cannot promise that."""
    float16: bool = False
    """Float32 tensors may be stored or computed as float16."""
    cancellable: bool = False
    """A run should stop soon after it is cancelled, even if watching for that costs a device some speed."""


def check_flag(name: str, value: object) -> bool:
    """Text such as "false" would otherwise count as true."""
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise ArgumentError(f"{name} is True or False, not {value!r}")
    return bool(value)


@dataclass(frozen=True)
class Device:
    """Hardware that a backend can run on."""

    name: str
    is_accelerator: bool = False
    """Whether it is something other than the host's CPU."""
    details: str = ""


@dataclass(frozen=True)
class Refusal:
    """Why a backend declines a layer."""

    reason: str


@dataclass(frozen=True, eq=False)
class Subgraph(Generic[Plan]):
    """Layers that one backend runs in one go, producers first, each with the plan that the backend made for it.

    Constants are neither among the layers nor the inputs: a backend reads them from `slot.value` when it builds.
    """

    plans: Mapping[Layer[Any], Plan]
    inputs: tuple[OutputSlot, ...]
    outputs: tuple[OutputSlot, ...]

    @property
    def layers(self) -> tuple[Layer[Any], ...]:
        return tuple(self.plans)


class Observer(Protocol):
    """Hears of each step of a run: `begin` and `end` around one that the host waits for, or `measured` after it."""

    def begin(self, group: Group, backend: str) -> object: ...

    def end(self, handle: object, error: BaseException | None = None) -> None: ...

    def measured(self, group: Group, backend: str, seconds: float) -> None: ...


@dataclass(frozen=True)
class RunControl:
    """How one call is watched. Workloads check the flag between steps, and time them only for an observer."""

    cancel_flag: ctypes.c_int32 | None = None
    observer: Observer | None = None
    extents: tuple[int, ...] = ()
    """This call's value for each symbol, in the order of their scope."""
    rounds: ctypes.c_int64 | None = None
    """Inside a While that the runtime runs: the rounds so far, to which the loops inside it add theirs."""

    def raise_if_cancelled(self) -> None:
        if self.cancel_flag is not None and self.cancel_flag.value:
            raise CancelledError("the run was cancelled")

    @contextmanager
    def watching(self, group: Group, backend: str) -> Iterator[None]:
        """Reports the begin and the end of a step to the observer, if there is one."""
        if self.observer is None:
            yield
            return
        handle = self.observer.begin(group, backend)
        try:
            yield
        except BaseException as error:
            self.observer.end(handle, error)
            raise
        self.observer.end(handle)


class BufferHandle(ABC):
    """A tensor in a backend's own memory. It never changes, and the memory is freed with the last reference to it."""

    def __init__(self, backend: str, info: TensorInfo) -> None:
        self.backend = backend
        self.info = info

    @abstractmethod
    def read(self) -> Array:
        """Copies the elements to a new array."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.info.static_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.dtype.numpy

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"{self} cannot become an array without a copy")
        with contained(f"reading {self}", ExecutionError):
            array = self.read()
        return np.asarray(array, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """A device's memory cannot leave the process, so a handle pickles as an array."""
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"<{self.info} on {self.backend}>"


Value: TypeAlias = Array | BufferHandle


class Workload(ABC):
    """A built subgraph. It may be run from several threads at once."""

    @abstractmethod
    def run(self, inputs: Sequence[Array], control: RunControl) -> Sequence[Array]:
        """New arrays for the subgraph's outputs. The inputs have the right types and any strides, and stay intact."""

    def run_with_handles(self, inputs: Sequence[Value], control: RunControl, kept: Collection[int]) -> Sequence[Value]:
        """Like `run`, but inputs may be any backend's handles, and the outputs at the `kept` positions may be too.

        A backend that owns its memory overrides this, so that tensors stay there from one subgraph to the next.
        """
        return self.run([np.asarray(value) for value in inputs], control)


@dataclass(eq=False)
class Backend(ABC, Generic[Plan]):
    """Runs layers. Creating one raises `BackendError` if it cannot work on this machine."""

    settings: Settings = field(default_factory=Settings)
    options: Mapping[str, Any] = field(default_factory=dict)

    id: ClassVar[str]
    interface_version: ClassVar[int]
    """The `INTERFACE_VERSION` that a plug-in was written for, as a literal number."""
    option_names: ClassVar[frozenset[str]] = frozenset()
    """The keys that `options` may have; any other is an error."""
    owns_memory: ClassVar[bool] = False
    """Whether tensors have to be copied to and from it."""
    takes_symbols: ClassVar[bool] = False
    """Whether extents may be expressions. If any chosen backend says no, each set of shapes is compiled by itself."""
    takes_control_flow: ClassVar[bool] = False
    """Whether it is offered each If and While of whose children it has taken all layers."""

    def __post_init__(self) -> None:
        """The place to read `options` and to open a device."""

    @property
    def devices(self) -> Sequence[Device]:
        """Those that it can run on here, starting with the one in use."""
        return [Device("the host's CPU")]

    @abstractmethod
    def plan(self, layer: Layer[Any]) -> Plan | Refusal:
        """Whatever `build` needs to run the layer, or why it cannot."""

    @abstractmethod
    def build(self, subgraph: Subgraph[Plan]) -> Workload:
        """If this raises `BackendError`, or anything in a plug-in, the layers go to the next backend."""

    def groups(self, subgraph: Subgraph[Plan]) -> Sequence[Group]:
        """Which layers run fused. Each group is one row of a model's placement."""
        return [(layer,) for layer in subgraph.layers]

    def show_subgraph(self, subgraph: Subgraph[Plan], level: Level) -> str | None:
        """What it makes of the subgraph, as text. None if it has nothing at that level."""
        return None
