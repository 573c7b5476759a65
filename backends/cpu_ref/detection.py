"""Non-maximum suppression. Each choice depends on those before it, so numba compiles that loop."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref.kernel import Result, Tensor, reference
from armnn_py.backends.cpu_ref.loops import compiled
from armnn_py.backends.cpu_ref.selection import best_first
from armnn_py.errors import ExecutionError
from armnn_py.graph import Array, TensorInfo

_TINY = np.finfo(np.float32).tiny


@compiled
def _take_greedily(
    boxes: Array, scores: Array, floor: float, overlap: float, decay: float, linear: bool, taken: Array
) -> int:
    """Fills `taken` with indices and returns how many. `scores` is left with each taken box's score at its turn."""
    top, left, bottom, right = boxes[0], boxes[1], boxes[2], boxes[3]
    alive, ious = np.ones(len(scores), np.bool_), np.empty(len(scores), np.float32)
    for count in range(len(taken)):
        best, best_score = -1, floor
        for i in range(len(scores)):
            if scores[i] > best_score and alive[i]:
                best, best_score = i, scores[i]
        if best < 0:
            return count
        taken[count], alive[best] = best, False
        y0, x0, y1, x1 = top[best], left[best], bottom[best], right[best]
        # This loop has no branch, so that it is vectorised.
        for i in range(len(scores)):
            height, width = min(bottom[i], y1) - max(top[i], y0), min(right[i], x1) - max(left[i], x0)
            shared = max(height, np.float32(0)) * max(width, np.float32(0))
            either = (y1 - y0) * (x1 - x0) + (bottom[i] - top[i]) * (right[i] - left[i]) - shared
            ious[i] = shared / max(either, _TINY)
        if not linear:
            for i in range(len(scores)):
                alive[i] &= ious[i] <= overlap
        if linear or decay:
            for i in range(len(scores)):
                if alive[i]:
                    scores[i] *= 1 - ious[i] if ious[i] > overlap else np.exp(decay * ious[i] * ious[i])
    return len(taken)


def _suppress(
    boxes: Array, scores: Array, limit: int, floor: float, overlap: float, sigma: float = 0, linear: bool = False
) -> tuple[Array, Array]:
    """The indices and scores of the boxes taken. `boxes` is float32 [4, n], with the lesser corner first."""
    scores, taken = np.array(scores, np.float32), np.empty(min(limit, len(scores)), np.int64)
    thresholds = map(np.float32, (floor, overlap, -0.5 / sigma if sigma else 0))
    taken = taken[: _take_greedily(boxes, scores, *thresholds, bool(linear), taken)]
    return taken, scores[taken]


def _just_below(threshold: float) -> float:
    """Turns `> threshold` into `>= threshold`."""
    return float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))


@reference(layers.NonMaxSuppression)
def non_max_suppression(
    layer: layers.NonMaxSuppression, result: TensorInfo, boxes: Tensor, scores: Tensor, *settings: Tensor | None
) -> list[Result]:
    limit, overlap, floor, sigma = (
        default if setting is None else setting.real.item()
        for setting, default in zip(settings, (0, 0, -np.inf, 0), strict=True)
    )
    if limit < 0 or sigma < 0:
        raise ExecutionError(f"neither the limit, {limit}, nor sigma, {sigma}, can be negative")
    overlap = _just_below(overlap) if layer.drops_at_threshold else overlap
    rows, kept = [np.empty((0, 3), np.int64)], [np.empty(0, np.float32)]
    for image, (corners, by_class) in enumerate(zip(boxes.real, scores.real, strict=True)):
        ordered = np.ascontiguousarray(np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4).T, np.float32)
        for label, class_scores in enumerate(by_class):
            taken, taken_scores = _suppress(ordered, class_scores, int(limit), floor, overlap, sigma, layer.linear)
            rows.append(np.stack(np.broadcast_arrays(image, label, taken), axis=1))
            kept.append(taken_scores)
    return [np.concatenate(rows), np.concatenate(kept)]


@reference(layers.DetectionPostProcess)
def detection_post_process(
    layer: layers.DetectionPostProcess, result: TensorInfo, encodings: Tensor, scores: Tensor, anchors: Tensor
) -> list[Result]:
    images, detect = len(scores.value), _detect_by_class if layer.regular_nms else _detect_by_box
    found, counts = np.zeros((images, layer.rows, 4), np.float32), np.zeros(images, np.float32)
    labels, confidences = np.zeros((2, images, layer.rows), np.float32)
    for image, encoded in enumerate(encodings.real):
        boxes = _decode(encoded, anchors.real, layer.scales)
        stored = scores.value[image, :, -layer.classes :]
        counts[image], rows, taken, classes = detect(layer, boxes, scores.rearranged(stored))
        found[image, rows], labels[image, rows] = boxes.T[taken], classes
        confidences[image, rows] = scores.info.dequantize(stored[taken, classes])
    return [found, labels, confidences, counts]


def _decode(encodings: Array, anchors: Array, scales: tuple[float, ...]) -> Array:
    """Corners, as [4, n]."""
    offsets = np.ascontiguousarray(encodings.T[:4], np.float64) / np.array(scales)[:, None]
    centres, sizes = np.ascontiguousarray(anchors.T, np.float64).reshape(2, 2, -1)
    middles = (offsets[:2] * sizes + centres).astype(np.float32)
    halves = (0.5 * np.exp(offsets[2:]) * sizes).astype(np.float32)
    return np.concatenate([middles - halves, middles + halves])


def _detect_by_box(layer: layers.DetectionPostProcess, boxes: Array, scores: Tensor) -> tuple[int, Array, Array, Array]:
    """The number of detections, the rows that they fill, and the box and the class of each such row."""
    best = scores.info.dequantize(scores.value.max(axis=1))
    taken, _ = _suppress(boxes, best, layer.max_detections, _just_below(layer.score_threshold), layer.iou_threshold)
    classes = best_first(scores.value[taken])[:, : layer.classes_per_detection]
    rows = np.arange(len(taken))[:, None] * layer.classes_per_detection + np.arange(classes.shape[1])
    return len(taken), rows, taken[:, None], classes


def _detect_by_class(
    layer: layers.DetectionPostProcess, boxes: Array, scores: Tensor
) -> tuple[int, Array, Array, Array]:
    limit, floor = min(layer.detections_per_class, layer.max_detections), _just_below(layer.score_threshold)
    by_class = [_suppress(boxes, column, limit, floor, layer.iou_threshold) for column in scores.real.T]
    taken, kept = map(np.concatenate, zip(*by_class, strict=True))
    classes = np.repeat(np.arange(layer.classes), [len(indices) for indices, _ in by_class])
    best = best_first(kept)[: layer.max_detections]
    return len(best), np.arange(len(best)), taken[best], classes[best]
