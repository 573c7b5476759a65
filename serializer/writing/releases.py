"""What each release of Arm NN runs on CpuRef, as found by reading its source and running it.

Layers, operations and modes are named as in the schema.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass
from enum import Enum, auto

from armnn_py.errors import ArgumentError
from armnn_py.graph import DataType
from armnn_py.serializer.schema import LAYER_TYPES

HIGHEST_RANK = 5


class Fault(Enum):
    """Where a release has a layer, but fails on some uses of it or runs them wrongly."""

    SOFTMAX_IGNORES_AXIS = auto()
    GATHER_ONLY_ON_FIRST_AXIS = auto()
    TRANSPOSED_CONVOLUTION_OF_ONE_IMAGE = auto()
    LSTM_ONLY_IN_FLOAT32_WITH_ACTIVATION = auto()
    SEQUENCE_LSTM_GIVES_NO_STATES = auto()
    NO_SCALAR_BINDINGS = auto()
    OUTPUT_TYPE_FROM_WRONG_SLOT = auto()
    FOLDS_ANY_PAD = auto()
    FOLDS_PAD_CARELESSLY = auto()
    FOLDS_DEQUANTIZE_CARELESSLY = auto()
    FOLDS_BATCH_NORMALIZATION_CARELESSLY = auto()


@dataclass(frozen=True, kw_only=True)
class Release:
    name: str
    lacks: Set[str]
    """The layers, operations and modes that it cannot read, or takes for others."""
    idle: Mapping[str, str]
    """The layers that it reads but does not run rightly, with the reason."""
    takers: Mapping[DataType, Set[str]]
    """The layers that take each plain type as data. All take the floats and the quantized types."""
    int64_givers: Set[str]
    four_axes_at_most: Set[str]
    """The layers whose operands cannot have `HIGHEST_RANK` axes."""
    faults: Set[Fault]
    weights_in_layer: bool
    """Whether a convolution or dense layer holds its weights, rather than taking them on slots."""
    refuses: bool
    """Whether a network that it cannot run is refused, rather than written with a warning."""

    def has(self, name: str) -> bool:
        return name not in self.lacks


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


def _layers_after(last: str) -> frozenset[str]:
    return frozenset(kind for kind, number in LAYER_TYPES.items() if number > LAYER_TYPES[last])


_ARITHMETIC = _names("Addition Subtraction Multiplication Division Maximum Minimum")
_FOUR_AXES_AT_MOST = _names("Mean Pad Reduce ReverseV2 Slice Stack StridedSlice")
_NEVER_RUN = dict.fromkeys(_names("Merge QuantizedLstm StandIn Switch"), "Arm NN's CpuRef does not run it")

# The schema has SoftReLu, but real readers take it for Sigmoid.
_23_08 = Release(
    name="23.08",
    lacks=_layers_after("Tile") | _names("FloorDiv Gelu SoftReLu"),
    idle=_NEVER_RUN,
    takers={
        DataType.INT32: _ARITHMETIC
        | _names("ArgMinMax Cast Comparison Concat ElementwiseBinary Fill Gather GatherNd")
        | _names("Reduce Reshape ReverseV2 Shape Slice Stack Tile"),
        DataType.BOOL: _names("Comparison ElementwiseUnary LogicalBinary Reshape"),
        DataType.INT64: frozenset(),
    },
    int64_givers=_names("ArgMinMax"),
    four_axes_at_most=_FOUR_AXES_AT_MOST,
    faults={
        Fault.SEQUENCE_LSTM_GIVES_NO_STATES,
        Fault.FOLDS_PAD_CARELESSLY,
        Fault.FOLDS_DEQUANTIZE_CARELESSLY,
        Fault.FOLDS_BATCH_NORMALIZATION_CARELESSLY,
    },
    weights_in_layer=False,
    refuses=False,
)
_20_08 = Release(
    name="20.08",
    lacks=_23_08.lacks | _layers_after("Rank") | _names("ElementwiseUnary L2 Reflect Symmetric"),
    idle=_NEVER_RUN
    | {
        "DetectionPostProcess": "there, a box that was suppressed still suppresses others",
        "Fill": "it always fills with 1",
    },
    takers={
        DataType.INT32: _ARITHMETIC | _names("ArgMinMax Comparison Gather Reshape"),
        DataType.BOOL: _names("Comparison"),
        DataType.INT64: frozenset(),
    },
    int64_givers=frozenset(),
    four_axes_at_most=_FOUR_AXES_AT_MOST,
    faults={
        Fault.SOFTMAX_IGNORES_AXIS,
        Fault.GATHER_ONLY_ON_FIRST_AXIS,
        Fault.TRANSPOSED_CONVOLUTION_OF_ONE_IMAGE,
        Fault.LSTM_ONLY_IN_FLOAT32_WITH_ACTIVATION,
        Fault.NO_SCALAR_BINDINGS,
        Fault.OUTPUT_TYPE_FROM_WRONG_SLOT,
        Fault.FOLDS_ANY_PAD,
    },
    weights_in_layer=True,
    refuses=True,
)
RELEASES = (_23_08, _20_08)
"""The default comes first."""


def release_named(name: str | None) -> Release:
    for release in RELEASES:
        if name is None or name == release.name:
            return release
    raise ArgumentError(f"release must be {' or '.join(repr(each.name) for each in reversed(RELEASES))}, not {name!r}")
