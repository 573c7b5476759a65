"""Layers that pool the inside of each box to an image of one size."""

from __future__ import annotations

from dataclasses import dataclass

from armnn_py.graph import Descriptor, Operand, Shape
from armnn_py.layers.shapes import agree, of_rank, require


@dataclass(frozen=True)
class Regions(Descriptor):
    """x is NHWC. Each row of `boxes` is (x1, y1, x2, y2) in the image that `images` gives for it."""

    size: tuple[int, int]
    """The height and width of the result, in bins."""
    scales: tuple[float, float] = (1.0, 1.0)
    """What turns a box's y and x into pixels."""

    def check(self) -> None:
        require(len(self.size) == len(self.scales) == 2, "the size and the scales are each for height and width")
        require(min(self.size) > 0, f"the size must be positive, not {self.size}")

    def infer_shape(self, x: Operand, boxes: Operand, images: Operand) -> Shape:
        *_, channels = of_rank(x, 4, "input")
        count, corners = of_rank(boxes, 2, "boxes")
        agree(corners, 4, "the length of a box and the number of its coordinates")
        require(images.dtype.is_integer, f"the images' indices must be integers, not {images.dtype.value}")
        return (
            agree(count, of_rank(images, 1, "indices")[0], "the numbers of boxes and of indices"),
            *self.size,
            channels,
        )


@dataclass(frozen=True)
class RoiPooling(Regions):
    """The maximum of the pixels that each bin touches, after the box is rounded to whole pixels. An empty bin is 0."""


@dataclass(frozen=True)
class RoiAlign(Regions):
    """The mean of a regular grid of bilinear samples in each bin. One more than a pixel outside the image is 0."""

    samples: tuple[int, int] = (0, 0)
    """For each bin, down and across. With 0, as many as the bin spans pixels."""
    half_pixel: bool = False
    """Whether pixels lie at their centres. Otherwise they lie at whole numbers, and a box is at least one wide."""
    maximum: bool = False
    """ONNX's other mode: the largest of all the weighted pixels that the samples would sum."""

    def check(self) -> None:
        super().check()
        require(len(self.samples) == 2 and min(self.samples) >= 0, f"{self.samples} are not two numbers of samples")
