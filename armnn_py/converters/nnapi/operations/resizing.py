"""Operations that resample an image."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building import Argument, Tensor
from armnn_py.converters.lite_operators import RESIZES
from armnn_py.converters.nnapi.node import NnapiOperation, converts, real
from armnn_py.graph import DataType


@converts(*RESIZES, inputs=range(3, 7))
def resize(node: NnapiOperation) -> Tensor:
    layer = layers.Resize(RESIZES[node.kind], align_corners=node.flag(4), half_pixel_centers=node.flag(5))
    return node.emit_image(layer, node.flag(3), _resized(node, slice(2, 4) if node.flag(3) else slice(1, 3)))


def _resized(node: NnapiOperation, spatial: slice) -> Argument:
    """The new height and width. Floats in their place are factors."""
    image, given = node.input(0), [node.input(2), node.input(1)]
    by_factor = given[0].dtype.is_float
    extents = (image.info.shape or ())[spatial] if by_factor else (1, 1)
    if len(extents) == 2 and None not in extents and all(each.value is not None for each in given):
        wanted = [node.number(index) if by_factor else node.integer(index) for index in (2, 1)]
        with np.errstate(all="ignore"):
            return np.multiply(np.array(extents, np.float32), np.array(wanted, np.float32)).astype(np.int32)
    size = node.builder.stack(given)
    return (image.shape[spatial].cast(DataType.FLOAT32) * real(size)).cast(DataType.INT32) if by_factor else size
