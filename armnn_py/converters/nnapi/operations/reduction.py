"""Operations that reduce, hash or normalize along axes."""

from __future__ import annotations

from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.indexing import lsh_projection
from armnn_py.converters.lite_operators import REDUCTIONS
from armnn_py.converters.nnapi.node import NnapiOperation, converts, with_an_axis


@converts(*REDUCTIONS.keys() - {"SUM"}, inputs=3)
def reduce(node: NnapiOperation) -> Tensor:
    layer = layers.Reduce(REDUCTIONS[node.kind], node.flag(2))
    return with_an_axis(node.emit(layer, node.input(0), node.input(1)))


@converts("ARGMAX", "ARGMIN", inputs=2)
def arg_min_max(node: NnapiOperation) -> Tensor:
    return with_an_axis(node.emit(layers.ArgMinMax(largest=node.kind == "ARGMAX")))


@converts("TOPK_V2", inputs=2)
def top_k(node: NnapiOperation) -> Sequence[Tensor]:
    return node.builder.layer(layers.TopK(), node.input(0), node.input(1))


@converts("LSH_PROJECTION", inputs=4)
def lsh(node: NnapiOperation) -> Tensor:
    dense, distinct = node.choice(3, {1: (False, False), 2: (True, False), 3: (False, True)}, "a projection type")
    return lsh_projection(node.input(0), node.input(1), node.optional(2), dense=dense, distinct=distinct)


@converts("SOFTMAX", "LOG_SOFTMAX", inputs=(2, 3))
def softmax(node: NnapiOperation) -> Tensor:
    kind = layers.Softmax if node.kind == "SOFTMAX" else layers.LogSoftmax
    return node.emit(kind(node.number(1), node.integer(2, default=-1)), node.input(0))


@converts("L2_NORMALIZATION", inputs=(1, 2))
def l2_normalization(node: NnapiOperation) -> Tensor:
    return node.emit(layers.L2Normalization(node.integer(1, default=-1)), node.input(0))


@converts("LOCAL_RESPONSE_NORMALIZATION", inputs=(5, 6))
def local_response_normalization(node: NnapiOperation) -> Tensor:
    bias, alpha, beta = map(node.number, range(2, 5))
    size, axis = 2 * node.integer(1) + 1, node.integer(5, default=-1)
    return node.emit(layers.LocalResponseNormalization(size, bias, alpha, beta, (axis,)), node.input(0))


@converts("INSTANCE_NORMALIZATION", inputs=5)
def instance_normalization(node: NnapiOperation) -> Tensor:
    return node.emit(
        layers.LayerNormalization((2, 3) if node.flag(4) else (1, 2), node.number(3)), *node.optionals(0, 3)
    )
