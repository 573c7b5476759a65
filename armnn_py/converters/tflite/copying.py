"""Operators whose TFLite kernels work on stored values, and never look at the scales.

A layer would convert an operand to its result's scale. These operators just give the same integers a new meaning.
"""

from __future__ import annotations

from dataclasses import replace

from armnn_py.converters.tflite.model import ABSENT
from armnn_py.converters.tflite.node import TfliteOperator
from armnn_py.converters.tflite.schema import OPERATORS
from armnn_py.converters.tflite.scope import reinterpreted
from armnn_py.graph import OutputSlot, TensorInfo

_OF_THE_FIRST_INPUT = """
    AVERAGE_POOL_2D BROADCAST_TO DEPTH_TO_SPACE GATHER GATHER_ND MAX_POOL_2D PAD RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_DEPTH SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE
"""
_DATA_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(_OF_THE_FIRST_INPUT.split(), (0,)),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), (0, 1)),
    **dict.fromkeys(("SELECT", "SELECT_V2"), (1, 2)),
    "SPLIT": (1,),
}
_WIDE = {"INT32", "INT64", "UINT32", "UINT64"}
# These convert between scales, or pass values to a subgraph that may.
_SCALING = {"QUANTIZE", "DEQUANTIZE", "STABLEHLO_COMPOSITE"}


def with_copied_inputs(node: TfliteOperator) -> TfliteOperator:
    """The node, with the stored values that it copies declared as its result's are."""
    values = list(node.values)
    for index in _DATA_INPUTS.get(node.kind, ()):
        value = values[index] if index < len(values) else None
        if isinstance(value, OutputSlot) and _differ_in_scale_at_most(value.info, node.result):
            values[index] = reinterpreted(value, node.result)
    return replace(node, values=values)


def without_wide_scales(node: TfliteOperator) -> TfliteOperator:
    """The node on plain integers, if only tensors of 32 or 64 bits have scales: no builtin's arithmetic reads those."""
    tensors = (
        node.subgraph.tensors[index] for index in (*node.operator.inputs, *node.operator.outputs) if index != ABSENT
    )
    scaled = {tensor.type_name for tensor in tensors if "INT" in tensor.type_name and tensor.affine_parameters[0].any()}
    if not scaled or not scaled <= _WIDE or node.kind not in {*OPERATORS.values()} - _SCALING:
        return node
    values = [_unscaled(value) if isinstance(value, OutputSlot) else value for value in node.values]
    return replace(node, values=values, ignores_scales=True)


def _unscaled(slot: OutputSlot) -> OutputSlot:
    if slot.value is not None and slot.info.quantization is not None:
        # Axes and shapes have to stay constants.
        return slot.layer.network.add_constant(slot.value, name=slot.layer.name)
    return reinterpreted(slot, TensorInfo(slot.info.shape, slot.info.dtype))


def _differ_in_scale_at_most(a: TensorInfo, b: TensorInfo) -> bool:
    return a.dtype is b.dtype and not (a.is_per_axis or b.is_per_axis)
