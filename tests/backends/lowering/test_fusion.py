"""Which passes over memory the lowering does without."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.layers import ActivationFunction, BinaryOperation
from tests.support.graphs import assert_matches_reference, info
from tests.support.shown import kernel_labels, loop_nests, text

ADD, MUL = (layers.ElementwiseBinary(operation) for operation in (BinaryOperation.ADD, BinaryOperation.MUL))
SIGMOID = layers.Activation(ActivationFunction.SIGMOID)


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32) / 4


def started(shape, *quantized):
    network = ann.INetwork()
    return network, network.add_input(info(shape, *quantized))


@pytest.mark.parametrize("channels", [3, 16, 17])
def test_residual_add_joins_the_convolution(channels):
    network, x = started((1, 5, 6, channels))
    conv = network.add(layers.Convolution2d(), x, weights(channels, 1, 1, channels), name="conv")
    network.add_output(network.add(ADD, conv, x, name="add"))
    model = assert_matches_reference(network)
    assert [row.name for row in model.placement] == ["conv+add"]
    point = f"{6 * channels}*i1 + {channels}*i2"
    assert loop_nests(network) == text(f"""
        dot0 "conv" "add":
          for i1 < 5, i2 < 6, i4 < {channels}:
            total = float32(0)
            for r2 < {channels}:
              total += in0[{point} + r2] * c1[{channels}*i4 + r2]
            out0[{point} + i4] = total + in0[{point} + i4]
    """)


def test_a_value_that_is_also_an_output_is_stored_by_the_same_kernel():
    network, x = started((4, 9))
    dense = network.add(layers.FullyConnected(), x, weights(11, 9), name="dense")
    network.add_output(dense)
    network.add_output(network.add(MUL, dense, network.add(SIGMOID, dense, name="gate"), name="swish"))
    assert_matches_reference(network)
    assert kernel_labels(network) == ['dot0 "dense" "gate" "swish"']
    assert "    out0[11*i0 + i1] = total\n    out1[11*i0 + i1] = total * " in loop_nests(network)


def test_concatenated_parts_are_written_in_place():
    network, x = started((1, 4, 4, 8))
    parts = [network.add(layers.Convolution2d(), x, weights(count, 1, 1, 8), name=f"conv{count}") for count in (9, 20)]
    network.add_output(network.add(layers.Concat(), *parts, name="concat"))
    assert_matches_reference(network)
    assert loop_nests(network) == text("""
        dot0 "conv9" "concat":
          for i1 < 4, i2 < 4, i4 < 9:
            total = float32(0)
            for r2 < 8:
              total += in0[32*i1 + 8*i2 + r2] * c1[8*i4 + r2]
            out0[116*i1 + 29*i2 + i4] = total
        dot1 "conv20" "concat":
          for i1 < 4, i2 < 4, i4 < 20:
            total = float32(0)
            for r2 < 8:
              total += in0[32*i1 + 8*i2 + r2] * c3[8*i4 + r2]
            out0[116*i1 + 29*i2 + i4 + 9] = total
    """)


def test_slices_splits_and_reshapes_are_views():
    network, x = started((6, 40))
    left, right = network.add(layers.Split(2), network.add(layers.Slice(), x, [1, 0], [4, -1]), [1]).outputs
    network.add_output(network.add(layers.Reshape(), network.add(MUL, left, right, name="mul"), [-1], name="flat"))
    assert_matches_reference(network)
    assert loop_nests(network) == text("""
        map0 "mul" "flat":
          for i0 < 4, i1 < 20:
            out0[20*i0 + i1] = in0[40*i0 + i1 + 40] * in0[40*i0 + i1 + 60]
    """)


def test_attention_heads_are_not_copied_out():
    network, x = started((10, 32))
    heads = network.add(layers.Transpose(), network.add(layers.Reshape(), x, [10, 2, 16]), [1, 0, 2])
    scores = network.add(layers.BatchMatMul(transpose_b=True), heads, heads, name="scores")
    mixed = network.add(layers.BatchMatMul(), scores, heads, name="mix")
    network.add_output(network.add(layers.Transpose(), mixed, [1, 0, 2], name="merge"))
    assert_matches_reference(network)
    # The one copy is CpuAcc's own: it needs the columns of the keys side by side.
    assert loop_nests(network) == text("""
        map0 "scores":
          for i0 < 2, i1 < 16, i2 < 10:
            t0[160*i0 + 10*i1 + i2] = in0[16*i0 + i1 + 32*i2]
        dot1 "scores":
          for i0 < 2, i1 < 10, i2 < 10:
            total = float32(0)
            for r0 < 16:
              total += in0[16*i0 + 32*i1 + r0] * in0[16*i0 + 32*i2 + r0]
            t1[100*i0 + 10*i1 + i2] = total
        dot2 "mix" "merge":
          for i0 < 2, i1 < 10, i2 < 16:
            total = float32(0)
            for r0 < 10:
              total += t1[100*i0 + 10*i1 + r0] * in0[16*i0 + i2 + 32*r0]
            out0[16*i0 + 32*i1 + i2] = total
    """)


def test_quantized_swish_is_one_look_up_with_the_reference_bits():
    network, x = started((3, 100), "int8", 0.05, -3)
    gate = network.add(SIGMOID, x, output=info(None, "int8", 1 / 256, -128))
    network.add_output(network.add(MUL, x, gate, output=info(None, "int8", 0.03, -100), name="swish"))
    assert_matches_reference(network, steps=0)
    assert loop_nests(network) == text("""
        map0 "swish":
          for i0 < 3, i1 < 100:
            out0[100*i0 + i1] = c0[int32(bits_as_uint8(in0[100*i0 + i1]))]
    """)
