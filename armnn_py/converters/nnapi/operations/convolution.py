"""Operations that slide a window or multiply matrices."""

from __future__ import annotations

from dataclasses import dataclass, replace

from armnn_py import layers
from armnn_py.building import Argument, Tensor
from armnn_py.converters.lite_operators import POOLINGS
from armnn_py.converters.nnapi.codes import OperandType
from armnn_py.converters.nnapi.node import NnapiOperation, converts
from armnn_py.errors import FormatError
from armnn_py.layers import Padding
from armnn_py.layers.shapes import agree, product
from armnn_py.layers.windows import Sliding

_SCHEMES = {1: Padding.SAME, 2: Padding.VALID}


@dataclass(frozen=True)
class _Window:
    """The scalars of an operation that slides a window, from input `first` on.

    They are a padding scheme or four paddings, the strides, `own_count` of the operation's own, the activation, and
    optionally the layout and the dilations. Width comes before height.
    """

    node: NnapiOperation
    first: int
    own_count: int = 0

    @property
    def _is_implicit(self) -> bool:
        """The two forms can be equally long. The implicit one has its layout, a BOOL, where the other has an INT32."""
        layout, operands = self.first + 4 + self.own_count, self.node.operands
        return layout >= len(operands) or operands[layout].type is OperandType.BOOL

    @property
    def _strides(self) -> int:
        return self.first + (1 if self._is_implicit else 4)

    @property
    def _activation(self) -> int:
        return self._strides + 2 + self.own_count

    @property
    def own(self) -> list[int]:
        return list(map(self.node.integer, range(self._strides + 2, self._activation)))

    @property
    def nchw(self) -> bool:
        return self.node.flag(self._activation + 1)

    def apply(self, layer: Sliding, *further: Argument) -> Tensor:
        """Slides the layer over input 0."""
        node, at = self.node, self.first
        if self._is_implicit:
            layer = replace(layer, padding=node.choice(at, _SCHEMES, "a padding scheme"))
        else:
            left, right, top, bottom = map(node.integer, range(at, at + 4))
            layer = replace(layer, padding=((top, bottom), (left, right)))
        stride = node.integer(self._strides + 1), node.integer(self._strides)
        dilation = node.integer(self._activation + 3, default=1), node.integer(self._activation + 2, default=1)
        layer = replace(layer, stride=stride, dilation=dilation)
        return node.emit_image(layer, self.nchw, *further, activation=self._activation)

    def channels(self) -> tuple[int | None, int | None]:
        """The channels of the input, and the last extent of the filter."""
        x, weights = (self.node.input(index).info.shape or (None,) * 4 for index in range(2))
        return x[1 if self.nchw else 3], weights[3]


@converts("CONV_2D", inputs=(7, 8, 10, 11, 13))
def conv_2d(node: NnapiOperation) -> Tensor:
    return _Window(node, 3).apply(layers.Convolution2d(), *node.optionals(1, 3))


@converts("GROUPED_CONV_2D", inputs=(9, 12))
def grouped_conv_2d(node: NnapiOperation) -> Tensor:
    window = _Window(node, 3, own_count=1)
    result, (channels, depth) = window.apply(layers.Convolution2d(), *node.optionals(1, 3)), window.channels()
    agree(channels, product([depth, *window.own]), "the input's channels and the groups times the filter's")
    return result


@converts("DEPTHWISE_CONV_2D", inputs=(8, 9, 11, 12, 14))
def depthwise_conv_2d(node: NnapiOperation) -> Tensor:
    window = _Window(node, 3, own_count=1)
    result, (channels, depth) = window.apply(layers.DepthwiseConvolution2d(), *node.optionals(1, 3)), window.channels()
    agree(product([channels, *window.own]), depth, "the input's channels times the multiplier and the filter's")
    return result


@converts("TRANSPOSE_CONV_2D", inputs=(9, 11))
def transpose_conv_2d(node: NnapiOperation) -> Tensor:
    if len(node.operands) == 11:
        return _Window(node, 3).apply(layers.TransposeConvolution2d(), *node.optionals(1, 3))
    window, stated = _Window(node, 4), node.input(3)
    if stated.info.shape not in ((4,), (None,), None):
        raise FormatError(f"the output shape must have 4 extents, not {stated.info}")
    order = [0, 2, 3, 1] if window.nchw else [0, 1, 2, 3]
    shape = stated.take(order) if stated.value is None else stated.value[order]
    return window.apply(layers.TransposeConvolution2d(), *node.optionals(1, 3), shape)


@converts(*POOLINGS, inputs=(7, 8, 10, 11))
def pool_2d(node: NnapiOperation) -> Tensor:
    window = _Window(node, 1, own_count=2)
    width, height = window.own
    return window.apply(layers.Pooling2d(POOLINGS[node.kind], (height, width)))


@converts("FULLY_CONNECTED", inputs=4)
def fully_connected(node: NnapiOperation) -> Tensor:
    return node.activated(node.emit(layers.FullyConnected(), *node.optionals(0, 3)), 3)


@converts("BATCH_MATMUL", inputs=(2, 3, 4))
def batch_matmul(node: NnapiOperation) -> Tensor:
    return node.emit(layers.BatchMatMul(node.flag(2), node.flag(3)), node.input(0), node.input(1))
