"""What rules and writers see of one layer, and the tables of both. Either raises `UnsupportedError` to give up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeAlias, TypeVar

from armnn_py.building import Argument, GraphBuilder, Tensor
from armnn_py.errors import UnsupportedError
from armnn_py.forking import cached_property
from armnn_py.graph import Array, Constant, Descriptor, Extents, InputSlot, Layer, OutputSlot, TensorInfo
from armnn_py.optimizer.passes.constants import fold_constants
from armnn_py.serializer.schema import Record
from armnn_py.serializer.writing.releases import Fault, Release

D = TypeVar("D", bound=Descriptor)
T = TypeVar("T")
_STEPS_TO_WEIGHTS = 4
"""The most layers between stored weights and the layer that takes them: widening, scaling and rearranging."""


@dataclass
class Draft:
    """The Arm NN layer for one of ours."""

    kind: str
    descriptor: Record = field(default_factory=dict)
    inputs: Sequence[Tensor | Constant] | None = None
    """By default, our layer's first input."""
    constants: dict[str, Constant] = field(default_factory=dict)
    outputs: Sequence[OutputSlot | TensorInfo] | None = None
    """By default, our layer's outputs. A bare type stands for an output that ours lacks."""
    parameters: Sequence[Tensor | Constant] = ()
    """Further inputs, such as weights and indices, which have types of their own."""
    converts: bool = False
    """Whether the result has a type of its own."""


@dataclass
class Writing(Generic[D]):
    layer: Layer[D]
    release: Release

    @cached_property
    def builder(self) -> GraphBuilder:
        """Adds the parts that a rule puts in the layer's place."""
        return GraphBuilder.beside(self.layer)

    @property
    def descriptor(self) -> D:
        return self.layer.descriptor

    @property
    def x(self) -> Tensor:
        return self.input(0)

    @property
    def inputs(self) -> list[Tensor]:
        return [self.builder.tensor(source) for source in self.layer.sources if source is not None]

    @property
    def result(self) -> TensorInfo:
        return self.layer.outputs[0].info

    def input(self, index: int) -> Tensor:
        return self.builder.tensor(self.layer.inputs[index].producer)

    def has(self, index: int) -> bool:
        return self.layer.inputs[index].source is not None

    def meets(self, fault: Fault) -> bool:
        return fault in self.release.faults

    def has_too_many_axes_for(self, kind: str) -> bool:
        return kind in self.release.four_axes_at_most and len(extents_of(self.x)) > 4

    def constant(self, index: int) -> Constant:
        """An input that Arm NN keeps within the layer."""
        _fold_into(self.layer.inputs[index], _STEPS_TO_WEIGHTS)
        descriptor = self.input(index).slot.layer.descriptor
        if not isinstance(descriptor, Constant):
            raise UnsupportedError(f"Arm NN needs its input '{self.layer.inputs[index].name}' to be a constant")
        return descriptor

    def integers(self, index: int) -> list[int]:
        return list(self.constant(index).value.ravel().tolist())

    def emit(self, descriptor: Descriptor, *arguments: Argument) -> Tensor:
        """Adds a part whose elements are those of the layer's result."""
        return self.builder.apply(descriptor, *arguments, output=self.result.with_shape(None))

    def stored(self, value: Array, index: int, info: TensorInfo | None = None) -> Tensor:
        """A constant that takes the place of an input."""
        return self.builder.stored(value, info or self.input(index).info, self.input(index).slot.layer.name)


def _fold_into(slot: InputSlot, steps: int) -> bool:
    """Whether the slot reads a constant, once the last few layers before it are computed ahead of time."""
    if slot.source is None or slot.value is not None:
        return True
    producer = slot.source.layer
    return steps > 0 and all(_fold_into(each, steps - 1) for each in producer.inputs) and fold_constants(producer)


def need(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"Arm NN needs {what}")


def known(value: T | None, what: str) -> T:
    if value is None:
        raise UnsupportedError(f"Arm NN needs to know {what}")
    return value


def extents_of(x: Tensor | OutputSlot) -> Extents:
    return known(x.info.shape, "the rank of its tensors")


def static_extents_of(x: Tensor | OutputSlot) -> tuple[int, ...]:
    return tuple(known(extent, "the shapes of its tensors") for extent in extents_of(x))


def target_shape(shape: Sequence[int | None] | None) -> list[int]:
    target = [-1 if extent is None else extent for extent in known(shape, "the rank of its result")]
    need(target.count(-1) <= 1, "to know all but one of its extents")
    return target


def reshaped(x: Tensor, shape: Sequence[int | None] | None) -> Tensor:
    return x if shape == x.info.shape else x.reshape(target_shape(shape))


Rule: TypeAlias = Callable[[Writing[Any]], Tensor | Sequence[Tensor] | None]
"""Adds simpler layers that compute the same, and returns their results; None where the layer can stay."""
Writer: TypeAlias = Callable[[Writing[Any]], Draft]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Spelling:
    """How one layer type is said in Arm NN's terms."""

    rules: list[Rule] = field(default_factory=list)
    """Tried in the order of their declaration."""
    writer: Writer | None = None
    understood: set[str] = field(default_factory=set)
    """The parameters that they take into account, which each lists in `knowing`."""
    mixes_types: bool = False
    """Whether the operands and results of Arm NN's layer may differ in type too."""


SPELLINGS: defaultdict[type[Descriptor], Spelling] = defaultdict(Spelling)


def rewrites(*kinds: type[Descriptor], knowing: str = "") -> Callable[[F], F]:
    def register(rule: F) -> F:
        for spelling in (SPELLINGS[kind] for kind in kinds):
            spelling.rules.append(rule)
            spelling.understood.update(knowing.split())
        return rule

    return register


def writes(*kinds: type[Descriptor], knowing: str = "", mixes_types: bool = False) -> Callable[[F], F]:
    def register(writer: F) -> F:
        for spelling in (SPELLINGS[kind] for kind in kinds):
            spelling.writer, spelling.mixes_types = writer, mixes_types
            spelling.understood.update(knowing.split())
        return writer

    return register


def spelling_of(descriptor: Descriptor) -> Spelling:
    """Any other parameter must have its default, so that one which is added to a layer type cannot get lost."""
    if (spelling := SPELLINGS.get(type(descriptor))) is None:
        raise UnsupportedError("Arm NN has no such layer")
    for each in fields(descriptor):
        if each.name not in spelling.understood and (value := getattr(descriptor, each.name)) != each.default:
            raise UnsupportedError(f"Arm NN has nothing like {each.name}={value}")
    return spelling
