import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import armnn_py as ann
from armnn_py import layers
from tests.support.graphs import assert_close, info, one_layer, run_reference

X = np.random.default_rng(0).standard_normal((2, 7, 9, 3)).astype(np.float32)
BOXES = np.float32([[0, 0, 17, 13], [3.3, 1.1, 4, 9.7], [-6, 4, 24, 20], [5, 5, 5, 5]])
IMAGES = np.int64([1, 0, 1, 0])


@pytest.mark.parametrize("half_pixel", [False, True])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align_beside_onnx_runtime(half_pixel, mode, samples):
    settings = {"mode": mode, "output_height": 2, "output_width": 3, "sampling_ratio": samples, "spatial_scale": 0.5}
    settings["coordinate_transformation_mode"] = "half_pixel" if half_pixel else "output_half_pixel"
    feeds = {"x": X.transpose(0, 3, 1, 2), "boxes": BOXES, "images": IMAGES}
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()
    ]
    node = helper.make_node("RoiAlign", list(feeds), ["y"], **settings)
    graph = helper.make_graph([node], "align", inputs, [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)])
    peer = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
    (expected,) = onnxruntime.InferenceSession(peer.SerializeToString()).run(None, feeds)
    layer = layers.RoiAlign((2, 3), (0.5, 0.5), (samples, samples), half_pixel, maximum=mode == "max")
    assert_close(run_reference(one_layer(layer, info(X.shape), BOXES, IMAGES), X), [expected.transpose(0, 2, 3, 1)])


def test_roi_pooling_takes_the_maximum_and_leaves_an_empty_bin_zero():
    network = one_layer(layers.RoiPooling((1, 2)), info(X.shape), np.float32([[6, 1, 11, 3]]), [1])
    assert_close(run_reference(network, X), [np.float32([[[X[1, 1:4, 6:].max((0, 1)), [0] * 3]]])])


def test_a_box_must_lie_in_an_image_of_the_batch():
    with pytest.raises(ann.Error, match="do not fit a batch of 2"):
        run_reference(one_layer(layers.RoiPooling((1, 1)), info(X.shape), BOXES[:1], [-1]), X)


@pytest.mark.parametrize(("corner", "message"), [(np.nan, "not finite"), (1e30, "grid of samples")])
def test_a_box_that_cannot_be_sampled_is_refused(corner, message):
    network = one_layer(layers.RoiAlign((2, 2)), info(X.shape), np.float32([[0, 0, corner, 4]]), [0])
    with pytest.raises(ann.Error, match=message):
        run_reference(network, X)
