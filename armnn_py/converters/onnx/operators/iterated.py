"""Operators that no layer computes, but a loop over one step does."""

from __future__ import annotations

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.onnx.children import Child, loop
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.graph import DataType


@converts("CumProd")
def cumulative_product(node: OnnxNode) -> Tensor:
    axis = int(node.constant(1, "an axis").reshape(-1)[0])
    x = node.input().moveaxis(axis, 0)
    x = x.reversed(0) if node["reverse"] else x

    def step(body: Child, index: Tensor, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        product = state[0] * body.read(x).take(index)
        return [product], [state[0] if node["exclusive"] else product]

    _, (y,) = loop(node.builder, step, [node.builder.full(x.shape[1:], 1, x.dtype)], x.extent(0))
    y = y.reshape(x.shape)
    return (y.reversed(0) if node["reverse"] else y).moveaxis(0, axis)


@converts("Det")
def determinant(node: OnnxNode) -> Tensor:
    """Gaussian elimination, with the largest remaining element of each column as its pivot."""
    x = node.input().cast(DataType.FLOAT64)
    matrices = x.reshape(x.shape[:-2].product(), x.extent(-2), x.extent(-1))

    def step(body: Child, index: Tensor, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        rest, product = state
        rows = body.builder.arange(rest.extent(1))
        best = abs(rest.take(index, 2)).where(rows >= index, -1).apply(layers.ArgMinMax(dtype=DataType.INT64), 1)
        swap = best.unsqueeze(1).where(rows.equals(index), index.where(rows.equals(best.unsqueeze(1)), rows))
        rest = rest.apply(layers.Gather(axis=1, batch_dims=1), swap)
        row = rest.take(index, 1)
        pivot = row.take(index, 1)
        factors = (rest.take(index, 2) / pivot.unless(pivot.equals(0), 1).unsqueeze(1)).where(rows > index, 0)
        return [rest - factors.unsqueeze(2) * row.unsqueeze(1), product * pivot.where(best.equals(index), -pivot)], []

    ones = node.builder.full(matrices.extent(0), 1, DataType.FLOAT64)
    (_, product), _ = loop(node.builder, step, [matrices, ones], x.extent(-1))
    return product.reshape(x.shape[:-2]).narrowed(node.input().dtype)
