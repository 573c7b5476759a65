"""Layers that thin out overlapping boxes. A box is two opposite corners: (y, x, y, x)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_py.graph import DataType, Descriptor, Operand, TensorInfo
from armnn_py.graph.tensor import can_be
from armnn_py.graph.traits import Indices
from armnn_py.layers.shapes import agree, is_single, of_rank, require


@dataclass(frozen=True)
class NonMaxSuppression(Descriptor):
    """For each image and class, takes up to `limit` boxes, best first, that do not overlap one taken before.

    Boxes are [images, n, 4] and scores [images, classes, n]. A box needs a score above `score_threshold`, and is
    dropped where its intersection over union with a taken one is above `iou_threshold`. With a positive `sigma`,
    a smaller overlap multiplies its score by exp(-iou**2 / (2 * sigma)).
    The results are a row (image, class, box) for each box taken, and its score.
    """

    drops_at_threshold: bool = False
    """Whether an overlap of exactly `iou_threshold` drops a box too, as in TFLite."""
    dtype: DataType = DataType.INT32
    linear: bool = False
    """Whether an overlap above `iou_threshold` multiplies a score by 1 - iou instead of dropping the box."""

    traits = (Indices(),)
    output_count = 2

    def infer(
        self,
        boxes: Operand,
        scores: Operand,
        limit: Operand,
        iou_threshold: Operand,
        score_threshold: Operand | None = None,
        sigma: Operand | None = None,
    ) -> Sequence[TensorInfo]:
        images, count, corners = of_rank(boxes, 3, "boxes")
        scored_images, _, scored = of_rank(scores, 3, "scores")
        agree(corners, 4, "the length of a box and the number of its coordinates")
        agree(images, scored_images, "the numbers of images")
        agree(count, scored, "the numbers of boxes and of scores")
        for setting in filter(None, (limit, iou_threshold, score_threshold, sigma)):
            require(is_single(setting.shape), f"a limit or threshold is one number, not {setting.info}")
        return [TensorInfo((None, 3), self.dtype), scores.info.with_shape((None,))]


@dataclass(frozen=True, kw_only=True)
class DetectionPostProcess(Descriptor):
    """The end of a single-shot detector: decodes boxes against their anchors and keeps the best distinct ones.

    Encodings are [images, n, 4 or more] and anchors [n, 4], both as (y, x, height, width). Scores are
    [images, n, classes], after a column for the background if they have one more than `classes`.
    The float results are the boxes, their classes and their scores, each with `rows` rows of which those left over
    are zero, and the number of detections.
    """

    classes: int
    max_detections: int
    score_threshold: float = 0.0
    iou_threshold: float = 0.5
    scales: tuple[float, float, float, float] = (10.0, 10.0, 5.0, 5.0)
    """What the encodings of y, x, height and width are divided by."""
    regular_nms: bool = False
    """Whether each class has its own suppression. Otherwise a box competes once, with its best class."""
    detections_per_class: int = 100
    """The limit of each class's regular suppression."""
    classes_per_detection: int = 1
    """Without `regular_nms`, a detection has a row for each of this many of its best classes."""

    output_count = 4

    @property
    def rows(self) -> int:
        return self.max_detections * self.classes_per_detection

    def check(self) -> None:
        require(min(self.classes, self.classes_per_detection) > 0, "the numbers of classes must be positive")
        require(min(self.max_detections, self.detections_per_class) >= 0, "a number of detections cannot be negative")
        require(0 < self.iou_threshold <= 1, f"the IoU threshold must lie in (0, 1], not {self.iou_threshold}")
        require(len(self.scales) == 4 and all(self.scales), f"four scales other than 0 are needed, not {self.scales}")

    def infer(self, encodings: Operand, scores: Operand, anchors: Operand) -> Sequence[TensorInfo]:
        images, count, length = of_rank(encodings, 3, "encodings")
        scored_images, scored, columns = of_rank(scores, 3, "scores")
        anchored, anchor_length = of_rank(anchors, 2, "anchors")
        require((length is None or length >= 4) and can_be(anchor_length, 4), "a box needs four coordinates")
        scores_all = columns is None or self.classes <= columns <= self.classes + 1
        require(scores_all, f"{scores.info} do not score {self.classes} classes")
        agree(agree(count, scored, "the numbers of boxes and of scores"), anchored, "the numbers of boxes and anchors")
        images = agree(images, scored_images, "the numbers of images")
        listed = TensorInfo((images, self.rows))
        return [TensorInfo((images, self.rows, 4)), listed, listed, TensorInfo((images,))]
