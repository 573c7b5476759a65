"""Operators that thin out overlapping boxes."""

from __future__ import annotations

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.tflite.node import TfliteOperator, converts


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(node: TfliteOperator) -> list[Tensor]:
    """The results are padded with zeros to the limit, and followed by their count."""
    soft = node.kind.endswith("V5")
    boxes, scores, limit, *thresholds = node.inputs(5 + soft)
    layer = layers.NonMaxSuppression(drops_at_threshold=True)
    rows, kept = node.builder.layer(layer, boxes.unsqueeze(0), scores.unsqueeze(0, 1), limit, *thresholds)
    count, length = rows.extent(0), limit.reshape(1)
    listed = [rows.take(2, axis=1), kept][: 1 + soft]
    # The reshape tells inference what the data cannot change.
    return [*(each.pad(0, length - count).reshape(length) for each in listed), count]


@converts("TFLite_Detection_PostProcess")
def detection_post_process(node: TfliteOperator) -> list[Tensor]:
    number = node.custom_number
    layer = layers.DetectionPostProcess(
        classes=int(number("num_classes")),
        max_detections=int(number("max_detections")),
        score_threshold=number("nms_score_threshold"),
        iou_threshold=number("nms_iou_threshold"),
        scales=(number("y_scale"), number("x_scale"), number("h_scale"), number("w_scale")),
        regular_nms=bool(number("use_regular_nms", False)),
        detections_per_class=int(number("detections_per_class", 100)),
        classes_per_detection=int(number("max_classes_per_detection")),
    )
    # The results are float, whatever the file declares.
    return node.builder.layer(layer, *node.optionals())
