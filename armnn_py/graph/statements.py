"""Holds what an author states of a layer's results against what the layer gives."""

from __future__ import annotations

from armnn_py.errors import GraphError
from armnn_py.graph.descriptor import Descriptor
from armnn_py.graph.tensor import Shape, TensorInfo, format_shape
from armnn_py.graph.traits import FixedRange, Indices, OwnType


def check_shape(descriptor: Descriptor, index: int, stated: TensorInfo, inferred: TensorInfo) -> None:
    if not descriptor.opaque and contradict(stated.shape, inferred.shape):
        raise GraphError(f"result {index} has shape {format_shape(inferred.shape)}, not {format_shape(stated.shape)}")


def check_indices(descriptor: Descriptor, index: int, stated: TensorInfo, inferred: TensorInfo) -> None:
    if gives(descriptor, Indices, index):
        is_wide = stated.dtype.is_integer and stated.dtype.numpy.itemsize >= 4
        if stated.quantization is not None or not (is_wide or stated.dtype is inferred.dtype):
            raise GraphError(f"result {index} holds indices, so it can be {inferred}, but not {stated}")


def contradict(a: Shape, b: Shape) -> bool:
    if a is None or b is None:
        return False
    return len(a) != len(b) or any(None not in pair and pair[0] != pair[1] for pair in zip(a, b, strict=True))


def fitted_to_range(descriptor: Descriptor, info: TensorInfo) -> TensorInfo | None:
    """The type that holds the layer's fixed range, if it has one and `info` is quantized."""
    fixed = descriptor.trait(FixedRange)
    if fixed is None or info.quantization is None:
        return None
    return TensorInfo(None, info.dtype, fixed.quantization(info.dtype))


def handed_on(old: Descriptor, new: Descriptor, index: int, stated: TensorInfo | None) -> TensorInfo | None:
    """What of the type stated for a layer's result holds for the layer that replaces it."""
    if stated is None or (old != new and any(gives(each, OwnType, index) for each in (old, new))):
        return None
    if old.trait(FixedRange) != new.trait(FixedRange):
        stated = fitted_to_range(new, stated) or stated
    return stated if new.opaque else stated.with_shape(None)


def gives(descriptor: Descriptor, kind: type[OwnType], index: int) -> bool:
    """Whether the layer declares that result to be of this kind."""
    trait = descriptor.trait(kind)
    return trait is not None and index in trait.results
