"""Arm NN's own layers for ours: read back without the extension, and run by the real Arm NN."""

import warnings

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.layers import ActivationFunction, BinaryOperation, DataLayout, Padding, ReduceOperation, UnaryOperation
from armnn_py.serializer import ExtensionWarning
from armnn_py.testing import CASES
from tests.support.graphs import assert_close, info, one_layer, random_array, random_inputs, run_reference
from tests.support.random_graphs import DTYPES, random_network
from tests.support.real_armnn import RELEASES, run_on_arm_nn
from tests.support.saved import assert_survives

IMAGE = info((2, 5, 6, 4))
BYTES = info((2, 5, 6, 4), "int8", 0.05, 3)
VOLUME = info((2, 3, 2, 4, 3))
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


def shared_weights():
    """Two convolutions with the same weights, of which one is normalized."""
    network = ann.INetwork()
    x, weights = network.add_input(IMAGE), network.add_constant(*values(4, 1, 1, 4))
    plain, other = (network.add(layers.Convolution2d(), x, weights) for _ in range(2))
    normalized = network.add(layers.BatchNormalization(axis=3), other, *[np.float32([1, 2, 3, 4])] * 4)
    network.add_output(network.add(layers.ElementwiseBinary(BinaryOperation.SUB), plain, normalized))
    return network


def stacked_parts():
    network = ann.INetwork()
    _, *parts = network.add(layers.Split(3), network.add_input(info((5, 3))), 0, [1, 2, 2]).outputs
    network.add_output(network.add(layers.Stack(), *parts))
    return network


def padded_weights():
    network = ann.INetwork()
    x = network.add_input(IMAGE)
    weights = network.add(layers.Pad(), network.add_input(info((3, 1, 1, 4))), [[0, 0], [1, 0], [0, 1], [0, 0]])
    network.add_output(network.add(layers.Convolution2d(), x, weights))
    return network


def dequantized(weights, descriptor):
    network = ann.INetwork()
    x, real = network.add_input(IMAGE), network.add(layers.Dequantize(), network.add_constant(*weights))
    network.add_output(network.add(descriptor, x, real))
    return network


MARGINS = [[0, 0], [1, 2], [2, 1], [0, 0]]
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
    "gelu": one_layer(layers.Activation(ActivationFunction.GELU), IMAGE),
    "gelu of bytes": one_layer(layers.Activation(ActivationFunction.GELU), BYTES, output=RESULT),
    "erf": one_layer(layers.ElementwiseUnary(UnaryOperation.ERF), IMAGE),
    "a stack of later outputs": stacked_parts(),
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
    "a tiled scalar": one_layer(layers.Tile(), info(()), np.int32([])),
    "one element by its coordinates": one_layer(layers.GatherNd(), IMAGE, [1, -2, 0, -1]),
    "a scalar input": one_layer(layers.ElementwiseBinary(BinaryOperation.MUL), IMAGE, info(())),
    "only scalars": one_layer(layers.ElementwiseBinary(BinaryOperation.MUL), info(()), 2.0),
    "a comparison of unequal ranks": one_layer(layers.Comparison(layers.ComparisonOperation.LESS), IMAGE, info((4,))),
    "a floored quotient": one_layer(layers.ElementwiseBinary(BinaryOperation.FLOOR_DIV), IMAGE, 0.3),
    "a floored quotient of integers": one_layer(
        layers.ElementwiseBinary(BinaryOperation.FLOOR_DIV), info((30, 1), "int32"), np.int32([-3, 2, 1])
    ),
    "a pad of five axes": one_layer(layers.Pad(), VOLUME, [[1, 0], [0, 0], [0, 2], [1, 1], [2, 0]], 1.5),
    "a slice of five axes": one_layer(layers.Slice(), VOLUME, [1, 0, 0, 1, 1], [1, 3, 1, 2, 2]),
    "a reversal of five axes": one_layer(layers.Reverse(), VOLUME, [0, 3]),
    "a mean of five axes": one_layer(layers.Reduce(ReduceOperation.MEAN, keep_dims=True), VOLUME, [0, 2, 4]),
    "a mirror ahead of a convolution": chain(
        (layers.Pad(layers.PadMode.REFLECT), MARGINS), (layers.Convolution2d(), values(2, 2, 2, 4)[0])
    ),
    "a mirror ahead of an average": chain(
        (layers.Pad(layers.PadMode.SYMMETRIC), MARGINS), (layers.Pooling2d(layers.PoolingFunction.AVERAGE),)
    ),
    "a maximum of padding alone": chain(
        (layers.Pad(), MARGINS, -np.inf), (layers.Pooling2d(size=(1, 1)),), (layers.Activation.clamping(-5, 5),)
    ),
    "normalizing behind shared weights": shared_weights(),
    **{
        f"{dtype} weights for {layout.name}": dequantized(
            values(*layout.join(3, (2, 2), layout.split(IMAGE.shape)[2]), dtype=dtype, scale=scale),
            layers.Convolution2d(layout=layout),
        )
        for dtype, scale in {"uint8": 0.01, "int8": 0.01, "int16": 1e-4, "float16": None}.items()
        for layout in DataLayout
    },
    "stored weights that a layer must hold": dequantized(
        values(4, 2, 2, 4, dtype="int8", scale=PER_AXIS, axis=0), layers.TransposeConvolution2d()
    ),
    "a dequantized int32 constant": dequantized(
        (np.int32([9000, -9000, 1, 0]), info((4,), "int32", 0.001)), layers.ElementwiseBinary(BinaryOperation.ADD)
    ),
}
FOR_23_08 = {
    "soft relu": one_layer(layers.Activation(ActivationFunction.SOFT_RELU), IMAGE),
    "log": one_layer(layers.ElementwiseUnary(UnaryOperation.LOG), IMAGE),
    "logic with a constant": one_layer(
        layers.ElementwiseBinary(BinaryOperation.LOGICAL_AND), info((5, 3), "bool"), np.array([True, False, True])
    ),
    "a product of unequal ranks": one_layer(layers.BatchMatMul(), IMAGE, info((4, 3))),
    "coordinates from the end": one_layer(layers.GatherNd(), info((10, 12, 11, 2)), info((30, 3), "int32")),
    "padded weights": padded_weights(),
    "computed weights": one_layer(layers.Convolution2d(), IMAGE, info((3, 1, 1, 4))),
    "a product": one_layer(layers.BatchMatMul(transpose_b=True), IMAGE, IMAGE),
    "a cast": one_layer(layers.Cast(ann.DataType.INT32), IMAGE),
    "int64 indices": one_layer(layers.ArgMinMax(dtype=ann.DataType.INT64), IMAGE, 1),
    "pooling in 3-d": one_layer(layers.Pooling3d(padding=Padding.SAME), info((1, 3, 4, 5, 2))),
    "a sequence": lstm(info((2, 5, 4)), info((2, 3)), info((2, 3))),
    "detection": one_layer(
        layers.DetectionPostProcess(classes=2, max_detections=3), info((1, 6, 4)), info((1, 6, 3)), abs(values(6, 4)[0])
    ),
}
READ_BUT_NOT_RUN = {
    "an unknown width": one_layer(layers.Pooling2d(padding=Padding.SAME), info((1, 3, None, 2))),
    "a slice to an unknown end": one_layer(layers.Slice(), info((2, None)), [1, 0], [1, -1]),
    "an unused input": one_layer(layers.Reshape(), IMAGE, [-1]),
}
READ_BUT_NOT_RUN["an unused input"].add_input(IMAGE)
FOR_NO_RELEASE = {
    "Arm NN has no such layer": one_layer(layers.ScatterNd(), info((4,)), [[1]], [2.0]),
    "integers of 32 bits": one_layer(layers.Cast(ann.DataType.INT64), IMAGE),
    "other data than int32 for Transpose": one_layer(layers.Transpose(), info((2, 3), "int32")),
    "int32 without a scale": one_layer(layers.Cast(ann.DataType.FLOAT32), info((2,), "int32", 0.5)),
    "fewer axes": one_layer(layers.Reshape(), IMAGE, [2, 5, 2, 3, 2, 2]),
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


@pytest.mark.parametrize("name", FOR_EVERY_RELEASE | FOR_23_08)
def test_a_strict_file_computes_the_same(name):
    network = (FOR_EVERY_RELEASE | FOR_23_08)[name]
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


def assert_runs(content, network, release, inputs=None, steps=1, tolerance=1e-4):
    inputs = random_inputs(network) if inputs is None else inputs
    expected = run_reference(network, *inputs)
    try:
        assert_close(run_on_arm_nn(content, inputs, expected, release), expected, steps, tolerance)
    except AssertionError as error:
        error.add_note(str(network))
        raise


def saved_for(release, network):
    """The file, or None where saving says that the release cannot run it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ExtensionWarning)
        try:
            return ann.serialize(network, release=release)
        except (ExtensionWarning, ann.UnsupportedError):
            return None


@pytest.mark.parametrize(
    ("release", "name"),
    [*(("20.08", name) for name in FOR_EVERY_RELEASE), *(("23.08", name) for name in FOR_EVERY_RELEASE | FOR_23_08)],
)
def test_arm_nn_computes_the_same(release, name):
    network = (FOR_EVERY_RELEASE | FOR_23_08)[name]
    assert_runs(saved_for(release, network), network, release)
    assert_survives(network, release=release)


def test_23_08_is_the_default():
    assert ann.serialize(FOR_23_08["log"]) == ann.serialize(FOR_23_08["log"], release="23.08")


@pytest.mark.parametrize(
    ("descriptor", "x", "values"),
    [
        (layers.Activation(ActivationFunction.TANH), info((2**16,), "int16", 2**-12), np.arange(2**16)),
        (layers.ElementwiseUnary(UnaryOperation.ABS), info((2,), "int32"), [-(2**24) - 1, 2**31 - 1]),
    ],
)
def test_23_08_gives_the_very_integers(descriptor, x, values):
    network = one_layer(descriptor, x)
    assert_runs(ann.serialize(network), network, "23.08", [np.array(values).astype(x.dtype.numpy)], steps=0)


def test_an_unknown_batch_is_one_to_arm_nn_and_stays_unknown_to_us():
    network = one_layer(layers.Softmax(), info((None, 4)))
    assert_runs(saved_for("23.08", network), network, "23.08")
    assert_survives(network)


def test_quantized_weights_of_a_float_layer_stay_small():
    weights = values(256, 1024, dtype="int8", scale=np.linspace(0.01, 0.02, 256), axis=0)
    assert len(ann.serialize(one_layer(layers.FullyConnected(), info((1, 1024)), weights))) < 1.1 * weights[0].size


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", READ_BUT_NOT_RUN)
def test_what_23_08_reads_but_does_not_run_is_written_with_a_warning(name, strict):
    network = READ_BUT_NOT_RUN[name]
    with pytest.warns(ExtensionWarning, match=r"23\.08 reads the network, but cannot run it: Input layer"):
        loaded = ann.load(ann.serialize(network, strict=strict))
    assert [layer.output.info for layer in loaded.inputs] == [layer.output.info for layer in network.inputs]
    inputs = random_inputs(network)
    assert_close(run_reference(loaded, *inputs), run_reference(network, *inputs))


def test_23_08_runs_each_case_of_the_catalogue_rightly_or_saving_warns():
    written = 0
    for case in CASES:
        network, inputs = case.build()
        if (content := saved_for("23.08", network)) is not None:
            # TFLite, which CpuRef follows, rounds the coordinates of a quantized bilinear resize to ten bits.
            is_coarse = case.name.startswith("Resize-bilinear-") and case.dtype.is_integer
            steps = (case.dtype.limits[1] - case.dtype.limits[0]) // 80 if is_coarse else 1
            assert_runs(content, network, "23.08", inputs, steps, 1e-2 if "float16" in case.name else 1e-4)
            written += 1
    assert written >= 330


@pytest.mark.parametrize("name", FOR_23_08 | READ_BUT_NOT_RUN)
def test_what_20_08_lacks_is_refused_by_name(name):
    with pytest.raises(ann.UnsupportedError, match=r"layer '\w+' cannot be written for Arm NN 20\.08"):
        ann.serialize((FOR_23_08 | READ_BUT_NOT_RUN)[name], release="20.08")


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
        # Arm NN has no product of int16 with int8, so the file has one in float32, which rounds differently.
        steps = 4 if dtype == "int16" else 0
        assert_close(run_reference(loaded, *inputs), run_reference(network, *inputs), steps)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("release", RELEASES)
def test_arm_nn_runs_random_networks_rightly_or_saving_says_so(release, dtype):
    written = 0
    for seed in range(25):
        # Rounding differences grow from layer to layer, so the quantized networks are short.
        network = random_network(seed, dtype, steps=None if dtype == "float32" else 1)
        if (content := saved_for(release, network)) is None:
            continue
        # TFLite's 16-bit kernels, which CpuRef follows, use tables and short multipliers where Arm NN uses floats.
        assert_runs(content, network, release, steps=256 if dtype == "int16" else 1)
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
@pytest.mark.parametrize("release", RELEASES)
def test_arm_nn_runs_each_operation_and_type_rightly_or_saving_says_so(release, dtype, scale):
    tensor, written = info((2, 2, 2, 4), dtype, scale), 0
    for descriptor, *others in SIMPLE_LAYERS:
        try:
            network = one_layer(descriptor, tensor, *(tensor if each is ... else each for each in others))
            content = saved_for(release, network)
        except ann.GraphError:
            continue
        if content is None:
            continue
        rng = np.random.default_rng(0)
        inputs = [tensor.quantize(rng.uniform(1, 4, tensor.shape)) for _ in network.inputs]
        steps = {"int8": 1, "uint8": 1, "int16": 16}.get(dtype, 0)
        assert_runs(content, network, release, inputs, steps, 1e-2 if dtype == "float16" else 1e-4)
        written += 1
    assert written >= (5 if dtype in ("int32", "bool") else 45)
