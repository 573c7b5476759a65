"""Matrix products."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.graph import TensorInfo
from armnn_py.layers.shapes import require


def matrix_product(a: Tensor, b: Tensor, output: TensorInfo | None = None) -> Tensor:
    """NumPy's matmul."""
    if b.info.rank == 2 and b.value is not None and b.value.size:
        return a.apply(layers.FullyConnected(keep_dims=True), b.transpose(1, 0), output=output)
    a_is_vector, b_is_vector = a.info.rank == 1, b.info.rank == 1
    a, b = a.unsqueeze(0) if a_is_vector else a, b.unsqueeze(1) if b_is_vector else b
    product = a.apply(layers.BatchMatMul(), b, output=output)
    added = [-2] * a_is_vector + [-1] * b_is_vector
    return product.squeeze(*added) if added else product


@converts("MatMul")
def mat_mul(node: OnnxNode) -> Tensor:
    return matrix_product(node.input(0), node.input(1))


@converts("Gemm")
def gemm(node: OnnxNode) -> Tensor:
    a, b, c, alpha, beta = node.input(0), node.input(1), node.optional(2), node["alpha"], node["beta"]
    if node["transA"] and a.rank > 1:
        a = a.moveaxis(-1, -2)
    weights = b if node["transB"] else b.transpose(1, 0)
    layer = layers.FullyConnected(keep_dims=a.info.rank != 2)
    if c is not None and (alpha, beta) == (1, 1) and c.info.is_static and c.info.shape == (weights.extents[0],):
        return a.apply(layer, weights, c)

    def scaled(term: Tensor, factor: float) -> Tensor:
        return term if factor == 1 else (term.widened() * factor).narrowed(term.dtype)

    product = scaled(a.apply(layer, weights), alpha)
    return product if c is None or beta == 0 else product + scaled(c, beta)


class _Term:
    """A tensor with a label for each axis."""

    def __init__(self, value: Tensor, labels: Sequence[str]) -> None:
        self.value, self.labels = value, list(labels)

    def summed_to(self, needed: Sequence[str]) -> _Term:
        """With the diagonal of each repeated label, and without the labels that are not needed."""
        value, labels = self.value, self.labels
        first = [labels.index(label) for label in labels]
        for axis, other in enumerate(first):
            if other != axis:
                index = value.builder.arange(value.extent(axis))
                value = value.where(index.along(axis, len(labels)).equals(index.along(other, len(labels))), 0)
        dropped = [axis for axis, label in enumerate(labels) if first[axis] != axis or label not in needed]
        kept = [label for axis, label in enumerate(labels) if axis not in dropped]
        return _Term(value.sum(dropped) if dropped else value, kept)

    def arranged(self, labels: Sequence[str]) -> Tensor:
        return self.value.transpose(*map(self.labels.index, labels))

    def extents(self, labels: Sequence[str]) -> Tensor:
        return self.value.shape.take([self.labels.index(label) for label in labels])

    def matrices(self, batch: Sequence[str], rows: Sequence[str], columns: Sequence[str]) -> Tensor:
        value = self.arranged([*batch, *rows, *columns])
        if len(rows) == len(columns) == 1:
            return value
        return value.reshape(self.extents(batch), self.extents(rows).product(), self.extents(columns).product())

    def times(self, other: _Term, needed: Sequence[str]) -> _Term:
        a, b = self.summed_to([*needed, *other.labels]), other.summed_to([*needed, *self.labels])
        shared = [label for label in a.labels if label in b.labels]
        batch, inner = (
            [label for label in shared if label in needed],
            [label for label in shared if label not in needed],
        )
        rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
        product = a.matrices(batch, rows, inner) @ b.matrices(batch, inner, columns)
        if not len(rows) == len(columns) == 1:
            product = product.reshape(product.shape[: len(batch)], a.extents(rows), b.extents(columns))
        return _Term(product, batch + rows + columns)


@converts("Einsum")
def einsum(node: OnnxNode) -> Tensor:
    equation = node["equation"].replace(" ", "")
    left, arrow, right = equation.partition("->")
    misfit = f"the equation {equation!r} does not fit the inputs"
    require(left.count(",") + 1 == len(node.inputs()), misfit)

    def labels(term: str, unnamed: int) -> list[str]:
        """The axes of an ellipsis are numbered from the end, as they broadcast."""
        require(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term), misfit)
        before, ellipsis, after = term.partition("...")
        return [*before, *map(str, range(-unnamed if ellipsis else 0, 0)), *after]

    spelled = list(zip(node.inputs(), left.split(","), strict=True))
    unnamed = [value.rank - len(term.replace("...", "")) for value, term in spelled]
    terms = [_Term(value, labels(term, count)) for (value, term), count in zip(spelled, unnamed, strict=True)]
    require(all(len(term.labels) == term.value.rank for term in terms), misfit)
    uses = Counter(label for term in terms for label in term.labels)
    implicit = "..." + "".join(sorted(label for label, count in uses.items() if count == 1 and label.isalpha()))
    wanted = labels(right if arrow else implicit, max(unnamed))
    require(len(set(wanted)) == len(wanted) and uses.keys() >= set(wanted), misfit)
    result, *rest = terms
    while rest:
        term, *rest = rest
        result = result.times(term, [*wanted, *(label for later in rest for label in later.labels)])
    return result.summed_to(wanted).arranged(wanted)
