"""Single operators beside ONNX Runtime, with symbolic extents, in the opsets whose definitions differ."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import helper

import armnn_py as ann
from tests.support.onnx_models import assert_matches_peer, load, one_node, parsed, run_peer


def floats(*shape):
    return np.random.default_rng([1, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def f32(*values):
    return np.array(values, np.float32)


def check(operator, inputs, constants=(), **settings):
    return assert_matches_peer(one_node(operator, inputs, constants, **settings), *inputs)


def case(operator, inputs, constants=(), **settings):
    return pytest.param(operator, inputs, constants, settings, id=f"{operator}-{settings.get('opset', 21)}")


X = floats(2, 3, 4)
IMAGE = floats(2, 4, 5, 6)
CHANNELS = [floats(4), floats(4) + 1, floats(4) / 2, np.abs(floats(4))]


@pytest.mark.parametrize(
    ("operator", "inputs", "constants", "settings"),
    [
        *(
            case(name, [X], opset=opset, axis=1)
            for name in ("Softmax", "LogSoftmax", "Hardmax")
            for opset in (7, 11, 13)
        ),
        case("Softmax", [X], opset=11),
        case("Softmax", [X], opset=11, axis=0),
        case("Clip", [X], opset=7, min=-0.5),
        case("Clip", [X], [None, np.float32(0.5)]),
        case("Clip", [X, np.float32(0.5), np.float32(-0.5)]),
        case("Clip", [ints(1, 2**60 + 1, -7)], [np.int64(-2), np.int64(2**60)]),
        case("Pad", [X], opset=7, pads=[0, 1, 2, 0, 0, 1], value=1.5),
        case("Pad", [X, ints(1, -1, 0, 2), np.float32(3), ints(-1, 1)]),
        case("Slice", [X], opset=9, starts=[1, -3], ends=[2**62, -1], axes=[1, 2]),
        case("Slice", [X, ints(-1), ints(-(2**62)), ints(-1), ints(-2)]),
        case("Slice", [X], [ints(-9), ints(-20), ints(1), ints(-1)]),
        case("Split", [X], opset=11, outputs=2, axis=-1, split=[1, 3]),
        case("Split", [floats(7, 2)], outputs=3, num_outputs=3),
        case("Squeeze", [floats(1, 3, 1)], opset=11, axes=[-1]),
        case("Squeeze", [floats(1, 3, 1)]),
        case("Unsqueeze", [X], opset=9, axes=[0, 4]),
        *(case("Flatten", [X], axis=axis) for axis in (0, 1, 3, -1)),
        case("Flatten", [floats(0, 3, 2)]),
        case("ReduceSum", [X, ints()]),
        case("Reshape", [X, ints(0, -1)], opset=7),
        case("ReduceSum", [X], opset=11, axes=[0, -1], keepdims=0),
        case("ReduceMean", [X], opset=13),
        case("ReduceL2", [X, ints(1)]),
        case("ReduceMax", [X], [ints()], noop_with_empty_axes=1),
        case("ReduceLogSumExp", [X * 200], [ints(2)]),
        case("ArgMax", [X.round()], axis=-2, select_last_index=1),
        case("TopK", [X], opset=9, outputs=2, k=2),
        case("TopK", [X, ints(2)], outputs=2, axis=1, largest=0),
        case("Gemm", [floats(3, 2)], [floats(3, 4), floats(2, 1)], opset=7, transA=1, alpha=0.5, beta=2.0),
        case("Gemm", [floats(2, 3), floats(4, 3), floats(4)], transB=1),
        case("MatMul", [floats(4)], [floats(4, 5)]),
        case("MatMul", [X], [floats(4)]),
        case("MatMul", [floats(3), X]),
        case("Einsum", [X, floats(2, 4, 5), floats(5)], equation="bij,bjk,k->ib"),
        case("Einsum", [floats(2, 3, 3), floats(3, 4)], equation="...ii,ij"),
        case("Einsum", [floats(2, 3), floats(4, 5)], equation="ab,cd->dacb"),
        case("Pow", [ints(2, 3, -2), f32(2, 0.5, 3)]),
        case("Div", [ints(7, -7), ints(2, 2)]),
        case("PRelu", [IMAGE], [floats(4, 1, 1)], opset=9),
        case("Dropout", [X], opset=12, outputs=2),
        case("BatchNormalization", [IMAGE], CHANNELS, opset=9),
        case("BatchNormalization", [X], [np.abs(floats(3, 4)) + at for at in range(4)], opset=7, spatial=0),
        case("InstanceNormalization", [IMAGE], CHANNELS[:2]),
        case("GroupNormalization", [IMAGE], CHANNELS[:2], num_groups=2),
        case("LayerNormalization", [X], [floats(3, 4)], outputs=3, axis=1),
        case("RMSNormalization", [X], [floats(4)], opset=23),
        case("LRN", [IMAGE], size=3, alpha=0.5),
        case("DepthToSpace", [IMAGE], opset=7, blocksize=2),
        case("DepthToSpace", [floats(1, 8, 2, 3)], blocksize=2, mode="CRD"),
        case("Upsample", [IMAGE], opset=7, scales=[1.0, 1.0, 2.0, 1.5]),
        case("Upsample", [IMAGE], [f32(1, 1, 2, 3)], opset=9, mode="linear"),
        case("Resize", [IMAGE], [f32(1, 1, 0.6, 2)], opset=10),
        case(
            "Resize",
            [floats(1, 1, 12, 20)],
            [None, f32(1, 1, 1.7, 1.1)],
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        case("Resize", [IMAGE], [f32(), f32(), ints(2, 4, 8, 3)], opset=11, mode="linear"),
        case("Resize", [floats(1, 1, 28, 1)], [None, None, ints(1, 1, 31, 1)], mode="nearest"),
        case("OneHot", [ints(0, -1, 5)], [np.int64(3), f32(2, 7)], axis=0),
        case("Scatter", [X], [np.zeros((1, 2, 2), np.int64), floats(1, 2, 2)], opset=9),
        case("GatherElements", [X, np.full((2, 1, 3), -1)], axis=1),
        case("Compress", [X, np.array([False, True])], axis=-1),
        case("NonZero", [X > 0]),
        case("Det", [floats(2, 5, 5)]),
        case("Trilu", [X, np.int64(-1)], upper=0),
        case("STFT", [floats(2, 40, 1)], [np.int64(4), floats(8), np.int64(8)]),
        case("DFT", [floats(2, 6, 2)], [np.int64(8)], opset=17, inverse=1),
        case("MaxRoiPool", [IMAGE, f32(0, 0, 1, 4, 3, 1, 1, 0, 5, 4).reshape(2, 5)], pooled_shape=[2, 2]),
        case("RoiAlign", [IMAGE, f32(0.5, 1, 4, 3).reshape(1, 4), ints(1)], opset=10, output_height=2),
        case("Attention", [floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 6)], opset=23),
        case(
            "ConvInteger",
            [(IMAGE * 40).astype(np.int8).view(np.uint8)],
            [np.full((3, 4, 2, 2), 9, np.uint8), np.uint8(130), np.uint8(2)],
            pads=[1, 0, 1, 1],
        ),
    ],
)
def test_operator_agrees_with_onnx_runtime(operator, inputs, constants, settings):
    check(operator, inputs, constants, **settings)


def test_group_normalization_of_opset_18_scales_each_group():
    (y,) = ann.compile(load(one_node("GroupNormalization", [IMAGE], [f32(2, 3), f32(0, 10)], opset=18, num_groups=2)))(
        IMAGE
    )
    np.testing.assert_allclose(y.reshape(2, 2, -1).mean(-1), [[0, 10]] * 2, atol=1e-4)
    np.testing.assert_allclose(y.reshape(2, 2, -1).std(-1), [[2, 3]] * 2, rtol=1e-3)


@st.composite
def windows(draw, dilates=True):
    rank = draw(st.integers(1, 3))

    def each(low, high, count=rank):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    attributes = {"kernel_shape": each(2, 3), "strides": each(1, 2)}
    if (auto_pad := draw(st.sampled_from(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))) == "NOTSET":
        attributes |= {"pads": each(0, 1, 2 * rank), "dilations": each(1, 1 + dilates)}
    return each(5, 7), attributes | {"auto_pad": auto_pad}


@settings(max_examples=40)
@given(windows(), st.sampled_from([1, 2, 4]))
def test_any_convolution(window, groups):
    extents, attributes = window
    weights = floats(8, 4 // groups, *attributes["kernel_shape"])
    check("Conv", [floats(2, 4, *extents)], [weights, floats(8)], group=groups, **attributes)


@settings(max_examples=50)
@given(windows(), st.sampled_from([1, 2, 4]), st.sampled_from(["", "output_padding", "output_shape"]))
def test_any_transposed_convolution(window, groups, extra):
    extents, attributes = window
    if extra == "output_padding":
        attributes[extra] = [stride - 1 for stride in attributes["strides"]]
    if extra == "output_shape":
        attributes[extra] = [extent * stride - 1 for extent, stride in zip(extents, attributes["strides"], strict=True)]
    weights = floats(4, 2, *attributes["kernel_shape"])
    check("ConvTranspose", [floats(2, 4, *extents)], [weights, floats(2 * groups)], group=groups, **attributes)


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["MaxPool", "AveragePool", "LpPool"]), st.booleans(), st.booleans())
def test_any_pooling(data, operator, ceil_mode, flag):
    extents, attributes = data.draw(windows(dilates=not (operator == "AveragePool" and ceil_mode and flag)))
    attributes["ceil_mode"] = int(ceil_mode and attributes["auto_pad"] == "NOTSET")
    attributes |= {
        "MaxPool": {"outputs": 2, "storage_order": int(flag)},
        "AveragePool": {"count_include_pad": int(flag)},
        "LpPool": {"p": 2 + flag},
    }[operator]
    check(operator, [floats(2, 2, *extents).round()], **attributes)


@settings(max_examples=120)
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    st.sampled_from([f32(1, 1, 2, 3), f32(1, 1, 0.625, 1.75), ints(2, 3, 8, 1), ints(2, 3, 2, 16), ints(2, 3, 5, 9)]),
    st.booleans(),
)
def test_any_resize(mode, transformation, rounding, target, at_run_time):
    # Where a position lies exactly between two elements, rounding errors pick the nearest one.
    assume(mode != "nearest" or (transformation != "half_pixel_symmetric" and target[-1] != 9))
    x, parameters = floats(2, 3, 4, 8), [None, target] if target.dtype == np.float32 else [None, None, target]
    model = one_node(
        "Resize", [x], parameters, mode=mode, coordinate_transformation_mode=transformation, nearest_mode=rounding
    )
    if at_run_time:
        stored = model.graph.initializer.pop()
        model.graph.input.append(helper.make_tensor_value_info(stored.name, stored.data_type, stored.dims))
    assert_matches_peer(model, x, *[target] * at_run_time)


HALF = Fraction(1, 2)
EXACT_POSITIONS = {
    "half_pixel": lambda at, old, new: (at + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda at, old, new: (at + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda at, old, new: (at + HALF) * old / new - HALF if new > 1 else 0,
    "tf_half_pixel_for_nn": lambda at, old, new: (at + HALF) * old / new,
    "asymmetric": lambda at, old, new: Fraction(at * old, new),
    "align_corners": lambda at, old, new: Fraction(at * (old - 1), max(new - 1, 1)),
}
EXACT_ROUNDINGS = {
    "round_prefer_floor": lambda position: math.ceil(position - HALF),
    "round_prefer_ceil": lambda position: math.floor(position + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def nearest_resize(transformation, rounding, shape="N, C, H, W", **sizes):
    attributes = f'mode="nearest", coordinate_transformation_mode="{transformation}", nearest_mode="{rounding}"'
    inputs = f"float[{shape}] x" + ("" if sizes else ", int64[4] sizes")
    return parsed(f"({inputs}) => (y) {{ y = Resize<{attributes}>(x, , , sizes) }}", **sizes)


@pytest.mark.parametrize("rounding", EXACT_ROUNDINGS)
@pytest.mark.parametrize("transformation", EXACT_POSITIONS)
def test_a_nearest_resize_breaks_ties_as_its_mode_says(transformation, rounding):
    """At these sizes, positions in float32 fall to the wrong side of a tie."""
    model = ann.compile(load(nearest_resize(transformation, rounding, "1, 1, 1, W")), ["CpuRef"])
    for old, new in [(2, 41), (6, 37), (76, 6), (40, 12), (51, 27), (26, 32), (2, 82), (14, 46), (27, 45), (5, 1)]:
        (y,) = model(np.arange(old, dtype=np.float32).reshape(1, 1, 1, old), ints(1, 1, 1, new))
        picked = [EXACT_ROUNDINGS[rounding](EXACT_POSITIONS[transformation](at, old, new)) for at in range(new)]
        assert y.ravel().tolist() == np.clip(picked, 0, old - 1).tolist(), (old, new)


def test_a_nearest_tie_holds_on_the_accelerated_backend_and_in_a_strict_file():
    model = nearest_resize("half_pixel", "round_prefer_ceil", "1, 3, 6, 2", sizes=ints(1, 3, 37, 41))
    x = floats(1, 3, 6, 2)
    assert "Resize" in [row.kind for row in assert_matches_peer(model, x, backends=["CpuAcc"]).placement]
    saved = ann.load(ann.serialize(load(model), strict=True))
    np.testing.assert_array_equal(ann.compile(saved, ["CpuRef"])(x), run_peer(model, x))


def test_resize_to_computed_sizes_is_one_layer():
    model = parsed(
        """(float[N, 3, H, W] x) => (float[N, 3, 8, 9] y) {
            kept = Shape<end=2>(x)
            sizes = Concat<axis=0>(kept, size)
            y = Resize<mode="linear", coordinate_transformation_mode="pytorch_half_pixel">(x, "", "", sizes)
        }""",
        size=ints(8, 9),
    )
    kinds = [row.kind for row in assert_matches_peer(model, floats(2, 3, 4, 5)).placement]
    assert [kind for kind in kinds if kind != "Transpose"] == ["Resize"]


@settings(max_examples=30)
@given(
    st.sampled_from(["nearest", "linear", "cubic"]), st.sampled_from(["zeros", "border", "reflection"]), st.booleans()
)
def test_any_grid_sample(mode, padding, aligned):
    # Beyond the border, ONNX Runtime's cubic samples differ from PyTorch's, which the standard's tests follow.
    grid = floats(2, 3, 7, 2) * 2 if mode != "cubic" else np.tanh(floats(2, 3, 7, 2)) * 0.75
    check("GridSample", [IMAGE, grid], mode=mode, padding_mode=padding, align_corners=int(aligned))


@settings(max_examples=40)
@given(st.lists(st.integers(-6, 6), min_size=2, max_size=2), st.sampled_from([-2, -1, 1, 3]), st.integers(-3, 2))
def test_any_slice(bounds, step, axis):
    check("Slice", [X], [ints(bounds[0]), ints(bounds[1]), ints(axis), ints(step)])


@settings(max_examples=30)
@given(st.lists(st.integers(-1, 2), min_size=4, max_size=4), st.sampled_from(["constant", "edge", "reflect"]))
def test_any_pad(pads, mode):
    check("Pad", [floats(5, 6)], [ints(*pads)], mode=mode)


@settings(max_examples=40)
@given(
    st.sampled_from([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)]),
    st.sampled_from(["forward", "reverse", "bidirectional"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, "Softsign", "LeakyRelu"]),
)
def test_any_recurrence(cell, direction, has_extras, flag, activation):
    (operator, gates, functions), ways = cell, 1 + (direction == "bidirectional")
    attributes = {"RNN": {}, "GRU": {"linear_before_reset": int(flag)}, "LSTM": {"input_forget": int(flag)}}[operator]
    stored = [floats(ways, gates * 3, 2) / 2, floats(ways, gates * 3, 3) / 2]
    if has_extras:
        stored += [floats(ways, gates * 6), np.array([5, 2, 4], np.int32), floats(ways, 3, 3)]
        stored += [floats(ways, 3, 3) / 2, floats(ways, 9)] * (operator == "LSTM")
        attributes["clip"] = 1.5
    if activation:
        attributes["activations"] = [*["Sigmoid", "Tanh"][: functions - 1], activation] * ways
        attributes |= {"activation_alpha": [0.3] * ways} if activation == "LeakyRelu" else {}
    outputs = 2 + (operator == "LSTM")
    check(operator, [floats(5, 3, 2)], stored, outputs=outputs, hidden_size=3, direction=direction, **attributes)


@pytest.mark.parametrize(
    ("operator", "attributes", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 2.0, "scale": 3.0}, 2, 3),
        ("RandomUniformLike", {"low": -1.0, "high": 5.0}, 2, 3**0.5),
        ("Bernoulli", {}, 0.2, 0.4),
    ],
)
def test_random_numbers_follow_their_distribution_and_seed(operator, attributes, mean, deviation):
    x = np.full((100, 200), 0.2, np.float32)
    proto = one_node(operator, [x], seed=1.5, **attributes)
    model, twin = (ann.compile(load(proto), backends=["CpuRef"]) for _ in range(2))
    (first,), (second,) = model(x), model(x)
    assert (first.shape, first.dtype) == (x.shape, x.dtype)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), rel=0.05)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(twin(x)[0], first)
