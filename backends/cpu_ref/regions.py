"""Pooling inside boxes. Coordinates are worked out in float32, which decides the pixel that a boundary falls in."""

from __future__ import annotations

import numpy as np

from armnn_py.backends.cpu_ref.kernel import Result, Tensor, reference
from armnn_py.backends.cpu_ref.loops import compiled
from armnn_py.errors import ExecutionError
from armnn_py.graph import Array, TensorInfo
from armnn_py.graph.limits import check_limit
from armnn_py.graph.tensor import round_half_away
from armnn_py.layers.regions import Regions, RoiAlign, RoiPooling


def _prepared(layer: Regions, x: Tensor, boxes: Tensor, images: Tensor) -> tuple[Array, Array, Array, Array]:
    """The pixels, each box's image, and its starts and its ends, both as [box, y or x]."""
    if ((images.value < 0) | (images.value >= len(x.value))).any():
        raise ExecutionError(f"indices {images.value.tolist()} do not fit a batch of {len(x.value)} images")
    starts, ends = boxes.real.reshape(-1, 2, 2).swapaxes(0, 1)[..., ::-1] * np.array(layer.scales, np.float32)
    pixels = np.array(x.real, np.result_type(x.real, np.float32), order="C")
    return pixels, images.value.astype(np.int64), starts, ends


@reference(RoiPooling)
def roi_pooling(layer: RoiPooling, result: TensorInfo, x: Tensor, boxes: Tensor, images: Tensor) -> Result:
    pixels, owners, starts, ends = _prepared(layer, x, boxes, images)
    firsts, lasts = (round_half_away(each).astype(np.float32) for each in (starts, ends))
    steps = np.maximum(lasts - firsts + 1, 1) / np.array(layer.size, np.float32)

    def bounds(axis: int) -> Array:
        edges = np.arange(layer.size[axis] + 1, dtype=np.float32) * steps[:, [axis]] + firsts[:, [axis]]
        widened = np.stack([np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])], axis=-1)
        return np.asarray(np.clip(widened, 0, pixels.shape[1 + axis]), np.int64)

    pooled = np.full(result.static_shape, -np.inf, pixels.dtype)
    _take_maxima(pixels, owners, bounds(0), bounds(1), pooled)
    return np.where(np.isneginf(pooled), 0, pooled)


@compiled
def _take_maxima(pixels: Array, owners: Array, rows: Array, columns: Array, pooled: Array) -> None:
    """`rows` and `columns` are [box, bin, start or end]."""
    for box, down, across in np.ndindex(pooled.shape[:3]):
        best, (top, bottom), (left, right) = pooled[box, down, across], rows[box, down], columns[box, across]
        for line in pixels[owners[box], top:bottom]:
            for pixel in line[left:right]:
                for channel in range(len(best)):
                    best[channel] = np.maximum(best[channel], pixel[channel])


@reference(RoiAlign)
def roi_align(layer: RoiAlign, result: TensorInfo, x: Tensor, boxes: Tensor, images: Tensor) -> Result:
    pixels, owners, *corners = _prepared(layer, x, boxes, images)
    starts, ends = (each - np.float32(0.5 * layer.half_pixel) for each in corners)
    steps = (ends - starts if layer.half_pixel else np.maximum(ends - starts, 1)) / np.array(layer.size, np.float32)
    if not np.isfinite(steps).all():
        raise ExecutionError("a box has a corner that is not finite")
    counts = np.where(layer.samples, layer.samples, np.ceil(steps).clip(0))
    check_limit("tensor_bytes", 16 * int(counts.clip(1).prod(1, np.float64).max(initial=0)), "a bin's grid of samples")
    pooled = np.zeros(result.static_shape)
    _pool_samples(pixels, owners, starts.copy(), steps.copy(), counts.astype(np.int64), bool(layer.maximum), pooled)
    return pooled


@compiled
def _pool_samples(
    pixels: Array, owners: Array, starts: Array, steps: Array, counts: Array, maximum: bool, pooled: Array
) -> None:
    def taps(box: int, axis: int, index: int) -> list[tuple[int, float]]:
        """For one bin along one axis: the two pixels of each of its samples, with their weights."""
        extent, origin = pixels.shape[1 + axis], np.float32(index) * steps[box, axis] + starts[box, axis]
        spacing, found = steps[box, axis] / np.float32(counts[box, axis]), []
        for sample in range(counts[box, axis] if extent else 0):
            place = origin + spacing / np.float32(2) + spacing * np.float32(sample)
            inside, nearest = np.float32(-1 <= place <= extent), min(max(place, np.float32(0)), np.float32(extent - 1))
            below, beyond = int(nearest), nearest - np.floor(nearest)
            found.append((below, (np.float32(1) - beyond) * inside))
            found.append((min(below + 1, extent - 1), beyond * inside))
        return found

    for box, down, across in np.ndindex(pooled.shape[:3]):
        totals, rows, columns = pooled[box, down, across], taps(box, 0, down), taps(box, 1, across)
        if maximum and len(rows) and len(columns):
            totals[:] = -np.inf
        for row, row_weight in rows:
            for column, column_weight in columns:
                pixel = pixels[owners[box], row, column]
                share = np.float64(row_weight) * column_weight / (counts[box, 0] * counts[box, 1])
                for channel in range(len(totals)):
                    if maximum:
                        totals[channel] = np.maximum(totals[channel], pixel[channel] * (row_weight * column_weight))
                    else:
                        totals[channel] += pixel[channel] * share
