"""The layer that turns a detector's boxes and scores into detections."""

from __future__ import annotations

from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.movement import with_spare_rows
from armnn_py.serializer import names
from armnn_py.serializer.reading.reader import Reading, reads


@reads("DetectionPostProcess")
def detection_post_process(node: Reading) -> Sequence[Tensor]:
    parameters = {ours: node[theirs] for theirs, ours in names.DETECTION_FIELDS.items()}
    # In Arm NN a box's best class suppresses its others, so the rows for further classes stay zero.
    spare_rows = node["maxDetections"] * (node["maxClassesPerDetection"] - 1)
    parameters |= {"classes_per_detection": 1, "scales": tuple(node[name] for name in names.DETECTION_SCALES)}
    descriptor = layers.DetectionPostProcess(**parameters)
    *rows, count = node.builder.layer(descriptor, node.x, node.input(1), node.held("anchors"))
    if node.result and node.result.is_static and node.result.rank == 3:
        spare_rows = node.result.static_shape[1] - node["maxDetections"]
    return [*(with_spare_rows(each, spare_rows) for each in rows), count]
