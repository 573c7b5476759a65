"""Arm NN's own layers for ours: read back without the extension, and run by the real Arm NN 20.08."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.layers import ActivationFunction, BinaryOperation, DataLayout, Padding, ReduceOperation, UnaryOperation
from tests.support.graphs import assert_close, info, one_layer, random_array, random_inputs, run_reference
from tests.support.random_graphs import DTYPES, random_network
from tests.support.real_armnn import run_on_arm_nn

IMAGE = info((2, 5, 6, 4))
BYTES = info((2, 5, 6, 4), "int8", 0.05, 3)
RESULT = info(None, "int8", 0.4, -7)


def values(*shape, dtype="float32", scale=None, axis=None):
    tensor = info(shape, dtype, scale, axis=axis)
    return random_array(tensor, np.random.default_rng(len(shape))), tensor


def chain(*steps):
    network = ann.INetwork()
    x = network.add_input(IMAGE)
    for descriptor, *others in steps:
        x = network.add(descriptor, x, *others)
    network.add_output(x)
    return network


def several_heads():
    network = ann.INetwork()
    x = network.add_input(IMAGE)
    for descriptor, *others in [(layers.Softmax(),), (layers.ArgMinMax(), 3), (layers.Reshape(), [-1])]:
        network.add_output(network.add(descriptor, x, *others))
    return network


def lstm(x, *states):
    weights = [values(3, 4)] * 4 + [values(3, 3)] * 4
    return one_layer(layers.Lstm(cell_clip=0.9), x, *(states or (None, None)), *weights)


PER_AXIS = [0.002, 0.0005, 0.004, 0.001]
FOR_EVERY_RELEASE = {
    "same padding and a clamp": one_layer(
        layers.Convolution2d(stride=(2, 2), padding=Padding.SAME, clamp=(0, 1)), IMAGE, values(3, 3, 3, 4), values(3)
    ),
    "groups": one_layer(
        layers.Convolution2d(), BYTES, values(4, 2, 2, 2, dtype="int8", scale=PER_AXIS, axis=0), output=RESULT
    ),
    "a bias that declares a wrong scale": one_layer(
        layers.Convolution2d(),
        BYTES,
        values(2, 1, 1, 4, dtype="int8", scale=0.01),
        (np.int32([9000, -9000]), info((2,), "int32", 1.0)),
        output=RESULT,
        trusted=True,
    ),
    "a depthwise multiplier": one_layer(
        layers.DepthwiseConvolution2d(layout=DataLayout.NCHW), IMAGE, values(1, 2, 3, 10), values(10)
    ),
    "float data and quantized weights": one_layer(
        layers.FullyConnected(keep_dims=True), IMAGE, values(4, 4, dtype="int8", scale=PER_AXIS, axis=0)
    ),
    "a scale for each unit": one_layer(
        layers.FullyConnected(), BYTES, values(4, 24, dtype="int8", scale=PER_AXIS, axis=0), output=RESULT
    ),
    "a dilated transposed convolution that overshoots": one_layer(
        layers.TransposeConvolution2d(stride=(2, 2), dilation=(2, 1)), IMAGE, values(2, 3, 3, 4), None, [2, 14, 14, 2]
    ),
    "a product with constants": one_layer(layers.BatchMatMul(transpose_a=True), IMAGE, values(6, 3)),
    "l2 pooling": one_layer(layers.Pooling2d(layers.PoolingFunction.L2, padding=Padding.SAME), IMAGE),
    "softmax on an inner axis": one_layer(layers.Softmax(0.5, axis=1), IMAGE),
    "layer normalization": one_layer(layers.LayerNormalization(), IMAGE, values(4), values(4)),
    "instance normalization": one_layer(layers.LayerNormalization((1, 2)), IMAGE, values(4), 0.5),
    "l2 normalization of rows": one_layer(layers.L2Normalization(axis=0), info((3, 4))),
    "response normalization": one_layer(layers.LocalResponseNormalization(3, axes=(2,)), IMAGE),
    "operands of unequal rank": one_layer(layers.ElementwiseBinary(BinaryOperation.SQUARED_DIFFERENCE), IMAGE, 2.0),
    "gelu by tanh": one_layer(layers.Activation(ActivationFunction.GELU_TANH), IMAGE),
    **{name: one_layer(layers.ElementwiseUnary(UnaryOperation[name]), IMAGE) for name in ("ABS", "NEG", "EXP", "CEIL")},
    **{name: one_layer(layers.Reduce(ReduceOperation[name]), IMAGE, [0, -2]) for name in ("SUM", "MAX", "MIN")},
    "a reduction over no axes": one_layer(layers.Reduce(ReduceOperation.MEAN), IMAGE, []),
    "a scalar result": one_layer(layers.Reduce(ReduceOperation.MEAN), IMAGE),
    "a quantized pad": one_layer(layers.Pad(), BYTES, [[0, 0], [1, 2], [0, 1], [0, 0]]),
    **{mode.name: one_layer(layers.Pad(mode), info((3, 4)), [[1, 2], [2, 5]]) for mode in layers.PadMode},
    "a pad ahead of a convolution": chain(
        (layers.Pad(), [[0, 0], [1, 0], [0, 2], [0, 0]], 3.0), (layers.Convolution2d(), values(2, 2, 2, 4)[0])
    ),
    "a move that requantizes": one_layer(layers.Transpose(), BYTES, output=RESULT),
    "gather on an inner axis": one_layer(layers.Gather(2), IMAGE, np.int64([[0, -1], [3, 3]])),
    "gather at a scalar": one_layer(layers.Gather(), IMAGE, 1),
    "new, dropped and reversed axes": one_layer(
        layers.StridedSlice(ellipsis_mask=4, new_axis_mask=2, shrink_axis_mask=1),
        *(IMAGE, [-1, 0, 0, 9], [0, 0, 0, -9], [1, 1, 1, -2]),
    ),
    "reverse": one_layer(layers.Reverse(), IMAGE, [0, -1]),
    "broadcast": one_layer(layers.BroadcastTo(), info((3, 1)), [2, 3, 4]),
    "one blocked axis": one_layer(layers.SpaceToBatchNd(), info((1, 5, 2)), [2], [[1, 0]]),
    "split": one_layer(layers.Split(3), IMAGE, 2, [1, -1, 2]),
    "several heads": several_heads(),
    "an lstm without states or biases": lstm(info((2, 4))),
}
FOR_THE_NEWEST = {
    "gelu": one_layer(layers.Activation(ActivationFunction.GELU), IMAGE),
    "soft relu": one_layer(layers.Activation(ActivationFunction.SOFT_RELU), IMAGE),
    "log": one_layer(layers.ElementwiseUnary(UnaryOperation.LOG), IMAGE),
    "computed weights": one_layer(layers.Convolution2d(), IMAGE, info((3, 1, 1, 4))),
    "a product": one_layer(layers.BatchMatMul(transpose_b=True), IMAGE, IMAGE),
    "a cast": one_layer(layers.Cast(ann.DataType.INT32), IMAGE),
    "int64 indices": one_layer(layers.ArgMinMax(dtype=ann.DataType.INT64), IMAGE, 1),
    "pooling in 3-d": one_layer(layers.Pooling3d(padding=Padding.SAME), info((1, 3, 4, 5, 2))),
    "an unknown width": one_layer(layers.Pooling2d(padding=Padding.SAME), info((1, 3, None, 2))),
    "a slice to an unknown end": one_layer(layers.Slice(), info((2, None)), [1, 0], [1, -1]),
    "a sequence": lstm(info((2, 5, 4)), info((2, 3)), info((2, 3))),
    "detection": one_layer(
        layers.DetectionPostProcess(classes=2, max_detections=3), info((1, 6, 4)), info((1, 6, 3)), abs(values(6, 4)[0])
    ),
}
FOR_NO_RELEASE = {
    "no such layer": one_layer(layers.Select(), info((2,), "bool"), 1.0, 2.0),
    "no UnaryOperation.COS": one_layer(layers.ElementwiseUnary(UnaryOperation.COS), IMAGE),
    r"nothing like dilation=\(2, 2\)": one_layer(layers.Pooling2d(dilation=(2, 2)), IMAGE),
    "no float64 tensors": one_layer(layers.Cast(ann.DataType.FLOAT64), IMAGE),
    "cannot be reshaped": one_layer(layers.FullyConnected(keep_dims=True), info((2, 3, 0)), values(4, 0)),
    "window of odd size": one_layer(layers.LocalResponseNormalization(4), IMAGE),
    "beta cannot be": one_layer(layers.Softmax(1e300), IMAGE),
    "one class for each detection": one_layer(
        layers.DetectionPostProcess(classes=2, max_detections=3, classes_per_detection=2),
        *(info((1, 6, 4)), info((1, 6, 3)), values(6, 4)),
    ),
}


@pytest.mark.parametrize("name", FOR_EVERY_RELEASE | FOR_THE_NEWEST)
def test_a_strict_file_computes_the_same(name):
    network = (FOR_EVERY_RELEASE | FOR_THE_NEWEST)[name]
    inputs, loaded = random_inputs(network), ann.load(ann.serialize(network, strict=True))
    assert [layer.output.info for layer in loaded.inputs] == [layer.output.info for layer in network.inputs]
    assert_close(run_reference(loaded, *inputs), run_reference(network, *inputs), steps=1)


def test_parameters_computed_from_fixed_shapes_need_no_extension():
    """As ONNX exporters write an upsampling and a flattening."""
    network = ann.INetwork()
    x = network.add_input(IMAGE)
    extents = network.add(layers.Gather(), network.add(layers.ShapeOf(), x), [1, 2])
    doubled = network.add(layers.Resize(), x, network.add(layers.ElementwiseBinary(BinaryOperation.MUL), extents, 2))
    batch = network.add(layers.Gather(), network.add(layers.ShapeOf(), doubled), [0])
    network.add_output(network.add(layers.Reshape(), doubled, network.add(layers.Concat(0), batch, [-1])))
    inputs, loaded = random_inputs(network), ann.load(ann.serialize(network, strict=True))
    assert [layer.kind for layer in loaded.layers if layer.descriptor.computes] == ["Resize", "Reshape"]
    assert_close(run_reference(loaded, *inputs), run_reference(network, *inputs))
    assert str(ann.load(ann.serialize(network))) == str(network)


@pytest.mark.parametrize("name", FOR_EVERY_RELEASE)
def test_arm_nn_20_08_computes_the_same(name):
    network = FOR_EVERY_RELEASE[name]
    inputs = random_inputs(network)
    expected = run_reference(network, *inputs)
    assert_close(run_on_arm_nn(ann.serialize(network, release="20.08"), inputs, expected), expected, steps=1)


@pytest.mark.parametrize("name", FOR_THE_NEWEST)
def test_what_20_08_lacks_is_refused_by_name(name):
    with pytest.raises(ann.UnsupportedError, match=r"layer '(layer|input_0)' cannot be written for Arm NN 20\.08"):
        ann.serialize(FOR_THE_NEWEST[name], release="20.08")


@pytest.mark.parametrize("reason", FOR_NO_RELEASE)
def test_what_arm_nn_lacks_warns_or_is_refused(reason):
    with pytest.warns(UserWarning, match=f"layer 'layer'.*{reason}"):
        ann.serialize(FOR_NO_RELEASE[reason])
    with pytest.raises(ann.UnsupportedError, match=f"layer 'layer'.*{reason}"):
        ann.serialize(FOR_NO_RELEASE[reason], strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_networks_compute_the_same_from_strict_files(dtype):
    for seed in range(25):
        network = random_network(seed, dtype)
        inputs, loaded = random_inputs(network), ann.load(ann.serialize(network, strict=True))
        assert_close(run_reference(loaded, *inputs), run_reference(network, *inputs))


@pytest.mark.parametrize("dtype", DTYPES)
def test_20_08_runs_random_networks_rightly_or_never_gets_them(dtype):
    written = 0
    for seed in range(25):
        # Rounding differences grow from layer to layer, so the quantized networks are short.
        network = random_network(seed, dtype, steps=None if dtype == "float32" else 1)
        try:
            content = ann.serialize(network, release="20.08")
        except ann.UnsupportedError:
            continue
        inputs = random_inputs(network)
        expected = run_reference(network, *inputs)
        # TFLite's 16-bit kernels, which CpuRef follows, use tables and short multipliers where Arm NN uses floats.
        assert_close(run_on_arm_nn(content, inputs, expected), expected, steps=256 if dtype == "int16" else 1)
        written += 1
    assert written >= 15


def test_writing_leaves_the_network_as_it_was():
    network = FOR_EVERY_RELEASE["groups"]
    before = str(network)
    ann.serialize(network, release="20.08")
    assert str(network) == before


SIMPLE_LAYERS = [
    *((layers.Activation(function, 0.7, 0.2),) for function in ActivationFunction),
    *((layers.ElementwiseUnary(operation),) for operation in UnaryOperation),
    *((layers.ElementwiseBinary(operation), ...) for operation in BinaryOperation),
    *((layers.Comparison(operation), ...) for operation in layers.ComparisonOperation),
    *((layers.Pooling2d(function),) for function in layers.PoolingFunction),
    *((layers.Resize(method), [3, 5]) for method in layers.ResizeMethod),
    *((layers.Reduce(operation), [1]) for operation in ReduceOperation),
    *((kind(), ...) for kind in (layers.Concat, layers.Stack)),
    *((kind(),) for kind in (layers.Softmax, layers.LogSoftmax, layers.L2Normalization, layers.Transpose)),
    *((kind(2),) for kind in (layers.SpaceToDepth, layers.DepthToSpace)),
    *((kind(), [2, 1], [[0, 0], [0, 0]]) for kind in (layers.SpaceToBatchNd, layers.BatchToSpaceNd)),
    (layers.ArgMinMax(largest=False), 1),
    (layers.BatchNormalization(), *[np.float32([1, 2, 3, 4])] * 4),
    (layers.Gather(), [1, 0]),
    (layers.LayerNormalization((1, 2)),),
    (layers.LocalResponseNormalization(3),),
    (layers.Pad(), [[0, 0], [1, 0], [0, 1], [0, 0]]),
    (layers.Reshape(), [-1]),
    (layers.Reverse(), [1]),
    (layers.Slice(), [0, 1, 0, 1], [1, 1, 2, 2]),
    (layers.Split(2), 3),
]


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        ("float32", None),
        ("float16", None),
        ("int32", None),
        ("bool", None),
        ("int8", 0.1),
        ("uint8", 0.1),
        ("int16", 2**-12),
    ],
)
def test_20_08_runs_each_operation_and_type_rightly_or_never_gets_it(dtype, scale):
    tensor, rng, written = info((2, 2, 2, 4), dtype, scale), np.random.default_rng(0), 0
    for descriptor, *others in SIMPLE_LAYERS:
        try:
            network = one_layer(descriptor, tensor, *(tensor if each is ... else each for each in others))
            content = ann.serialize(network, release="20.08")
        except (ann.GraphError, ann.UnsupportedError):
            continue
        inputs = [tensor.quantize(rng.uniform(1, 4, tensor.shape)) for _ in network.inputs]
        expected = run_reference(network, *inputs)
        steps = {"int8": 1, "uint8": 1, "int16": 16}.get(dtype, 0)
        assert_close(run_on_arm_nn(content, inputs, expected), expected, steps, 1e-2 if dtype == "float16" else 1e-4)
        written += 1
    assert written >= (5 if dtype in ("int32", "bool") else 45)
