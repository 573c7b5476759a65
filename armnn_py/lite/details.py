"""The dictionaries in which LiteRT describes tensors and operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn_py.converters.tflite.model import ABSENT, Operator, Subgraph
from armnn_py.converters.tflite.tensors import TensorRecord
from armnn_py.graph import Array, Sparsity

_NOT_NUMBERS: dict[str, type] = {"STRING": np.bytes_, "RESOURCE": np.object_, "VARIANT": np.object_}


def holds_numbers(tensor: TensorRecord) -> bool:
    return tensor.type_name not in _NOT_NUMBERS


def scalar_type(tensor: TensorRecord) -> type:
    return _NOT_NUMBERS.get(tensor.type_name) or tensor.dtype.numpy.type


def tensor_details(tensor: TensorRecord, shape: Sequence[int], compress_zero_points: bool) -> dict[str, Any]:
    scales, zero_points, axis = tensor.affine_parameters
    if compress_zero_points and len(set(zero_points.tolist())) == 1:
        zero_points = zero_points[:1]
    per_tensor = scales.size == zero_points.size == 1
    return {
        "name": tensor.name,
        "index": tensor.index,
        "shape": _integers(shape),
        "shape_signature": _integers(tensor.shape_signature if -1 in tensor.shape_signature else shape),
        "dtype": scalar_type(tensor),
        "quantization": (scales.item(), zero_points.item()) if per_tensor else (0.0, 0),
        "quantization_parameters": {
            "scales": scales.astype(np.float32),
            "zero_points": _integers(zero_points if scales.size else ()),
            "quantized_dimension": axis if scales.size else 0,
            "block_size": tensor.block_size,
        },
        "sparsity_parameters": {}
        if tensor.sparsity is None
        else _sparsity_details(tensor.sparsity, tensor.states_block_map),
    }


def _sparsity_details(sparsity: Sparsity, with_block_map: bool) -> dict[str, Any]:
    return {
        "traversal_order": _integers(sparsity.traversal_order),
        **({"block_map": _integers(sparsity.block_map)} if with_block_map else {}),
        "dim_metadata": [
            {"format": 0, "dense_size": level.dense_size}
            if level.is_dense
            else {
                "format": 1,
                "array_segments": _integers(level.array_segments),
                "array_indices": _integers(level.array_indices),
            }
            for level in sparsity.dim_metadata
        ],
    }


def operator_details(operator: Operator, subgraph: Subgraph) -> dict[str, Any]:
    return {
        "index": operator.index,
        "op_name": operator.name,
        "inputs": _integers(operator.inputs),
        "outputs": _integers(operator.outputs),
        "operand_types": [scalar_type(subgraph.tensors[index]) for index in operator.inputs if index != ABSENT],
        "result_types": [scalar_type(subgraph.tensors[index]) for index in operator.outputs],
    }


def _integers(values: Sequence[int] | Array) -> Array:
    return np.array(values).astype(np.int32)
