"""Operations that decode boxes and thin them out. Unless said otherwise, a box is (x1, y1, x2, y2)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.movement import with_spare_rows
from armnn_py.converters.nnapi.node import NnapiOperation, converts, real
from armnn_py.errors import UnsupportedError
from armnn_py.graph import DataType, Operand
from armnn_py.layers import ReduceOperation
from armnn_py.layers.shapes import of_rank

_UNLIMITED = 2**31 - 1
_HARD, _LINEAR, _GAUSSIAN = "hard", "linear", "gaussian"


def _next_float(number: float, toward: float) -> float:
    """Turns a strict comparison into one that admits equality, or the reverse."""
    return float(np.nextafter(np.float32(number), np.float32(toward)))


def _moved(boxes: Tensor, deltas: Tensor, image_sizes: Tensor) -> Tensor:
    """Shifts and stretches boxes by (dx, dy, log dw, log dh), and clips them to images of (height, width)."""
    (low, high), (shift, stretch) = boxes.split(2, -1), deltas.split(2, -1)
    size = high - low
    centre, half = (low + high) * 0.5 + shift * size, stretch.exp() * size * 0.5
    return boxes.builder.concat([centre - half, centre + half], -1).clip(0, image_sizes.take([1, 0, 1, 0], axis=-1))


def _by_class(flat: Tensor) -> Tensor:
    """[boxes, classes * 4] as [boxes, classes, 4]."""
    return real(flat).reshape(flat.extent(0), flat.extent(1) / 4, 4)


@converts("AXIS_ALIGNED_BBOX_TRANSFORM", inputs=4)
def bbox_transform(node: NnapiOperation) -> Tensor:
    boxes, deltas, images, sizes = node.inputs()
    moved = _moved(real(boxes).unsqueeze(1), _by_class(deltas), real(sizes).take(images).unsqueeze(1))
    return moved.reshape(deltas.shape)


@converts("GENERATE_PROPOSALS", inputs=11)
def generate_proposals(node: NnapiOperation) -> Sequence[Tensor]:
    """Moves the anchors of every cell, and suppresses among each image's best boxes that are not too small."""
    grid, deltas = (real(node.image(index, node.flag(10))) for index in (0, 1))
    rows, columns = (node.builder.arange(grid.extent(axis)).cast(DataType.FLOAT32) for axis in (1, 2))
    down = rows.unsqueeze(1, 2, 3) * ([0, node.number(4)] * 2)
    across = columns.unsqueeze(1, 2) * ([node.number(5), 0] * 2)
    anchors = (real(node.input(2)) + (down + across)).reshape(-1, 4)
    boxes = _moved(anchors, deltas.reshape_from(1, -1, 4), real(node.input(3)).unsqueeze(1))
    scores = grid.reshape_from(1, -1)
    if (before := node.integer(6)) > 0:
        scores, best = node.builder.layer(layers.TopK(), scores, scores.extent(1).minimum(before))
        boxes = boxes.apply(layers.Gather(axis=1, batch_dims=1), best)
    low, high = boxes.split(2, -1)
    scores = scores.where((high - low).reduce(ReduceOperation.MIN, -1) > node.number(9), -np.inf)
    limit = after if (after := node.integer(7)) > 0 else _UNLIMITED
    layer = layers.NonMaxSuppression(drops_at_threshold=True)
    taken, kept = node.builder.layer(layer, boxes, scores.unsqueeze(1), limit, node.number(8))
    return kept, boxes.apply(layers.GatherNd(), taken.take([0, 2], axis=1)), taken.take(0, axis=1)


@converts("BOX_WITH_NMS_LIMIT", inputs=9)
def box_with_nms_limit(node: NnapiOperation) -> Sequence[Tensor]:
    """Each class but the first has boxes of its own, and all images share one list of them.

    So the classes play the layer's images, and the images its classes, each seeing the scores of only its boxes.
    """
    scores, boxes, image_of_box = node.inputs(3)
    scores, boxes = real(scores).transpose(1, 0)[1:], _by_class(boxes).transpose(1, 0, 2)[1:]
    scores, images = scores.where(scores > node.number(3), -np.inf), image_of_box.apply(layers.Unique())
    scores = scores.unsqueeze(1).where(images.unsqueeze(1).equals(image_of_box), -np.inf)

    kernel = node.choice(5, dict(enumerate((_HARD, _LINEAR, _GAUSSIAN))), "a kernel")
    layer = layers.NonMaxSuppression(drops_at_threshold=True, linear=kernel == _LINEAR)
    overlap, sigma = (np.inf, node.number(7) / 2) if kernel == _GAUSSIAN else (node.number(6), None)
    limit = most if (most := node.integer(4)) >= 0 else _UNLIMITED
    floor = _next_float(node.number(8), -np.inf)
    taken, kept = node.builder.layer(layer, boxes, scores, limit, overlap, floor, sigma)

    order = _best_of_each_image(taken.take(1, axis=1), kept, images.extent(0), limit)
    taken = taken.take(order)
    chosen = boxes.apply(layers.GatherNd(), taken.take([0, 2], axis=1))
    return kept.take(order), chosen, taken.take(0, axis=1) + 1, images.take(taken.take(1, axis=1))


def _best_of_each_image(images: Tensor, scores: Tensor, count: Tensor, limit: int) -> Tensor:
    """The indices of each image's best `limit` scores, by image and otherwise in their order."""
    _, best_first = scores.builder.layer(layers.TopK(), scores, scores.extent(0))
    _, unsort = scores.builder.layer(layers.TopK(largest=False), best_first, scores.extent(0))
    belongs = scores.builder.arange(count).unsqueeze(1).equals(images)
    places = belongs.take(best_first, axis=1).cast(DataType.INT32).apply(layers.CumSum(exclusive=True), 1)
    stays = belongs & (places.take(unsort, axis=1) < limit)
    return stays.apply(layers.NonZero(DataType.INT32)).take(1, axis=1)


@converts("DETECTION_POSTPROCESSING", inputs=14)
def detection_postprocessing(node: NnapiOperation) -> Sequence[Tensor]:
    """TFLite's operator, but a tie with a threshold goes the other way, and the count is of rows."""
    scores = node.input(0)
    *_, columns = of_rank(Operand(scores.info), 3, "scores")
    if columns is None:
        raise UnsupportedError("the number of classes must be known")
    layer = layers.DetectionPostProcess(
        classes=columns - 1,
        max_detections=node.integer(8),
        score_threshold=_next_float(node.number(11), np.inf),
        iou_threshold=_next_float(node.number(12), -np.inf),
        scales=(node.number(3), node.number(4), node.number(5), node.number(6)),
        regular_nms=node.flag(7),
        detections_per_class=node.integer(10) if node.flag(7) else 1,
        classes_per_detection=1 if node.flag(7) else node.integer(9),
    )
    # With more rows for a detection than there are classes, the unused ones come last.
    filled = replace(layer, classes_per_detection=min(layer.classes_per_detection, layer.classes))
    *listed, count = node.builder.layer(filled, node.input(1), scores, node.input(2))
    boxes, classes, kept = (with_spare_rows(each, layer.rows - filled.rows) for each in listed)
    count, classes = count.cast(DataType.INT32) * filled.classes_per_detection, classes.cast(DataType.INT32)
    if node.flag(13):
        classes = classes + (node.builder.arange(classes.extent(1)) < count.unsqueeze(1)).cast(DataType.INT32)
    return kept, boxes, classes, count
