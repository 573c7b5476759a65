"""Kernels work out the tables that follow from varying extents, with the bits that NumPy gives for fixed ones."""

import itertools

import numpy as np
import pytest

from armnn_py import layers
from armnn_py.layers import Padding, PadMode, PoolingFunction, ResizeMethod
from tests.support.dynamic_models import function
from tests.support.graphs import info, one_layer
from tests.support.streams import assert_serves_all, random_extents


def assert_same_bits(network, calls):
    assert_serves_all(network, calls, steps=0, tolerance=0, exact=True, threads=1)


@pytest.mark.parametrize(("corners", "centres"), [*itertools.product([False, True], repeat=2)])
@pytest.mark.parametrize("kind", ["nearest", "exact nearest", "float32", "int8", "uint8"])
def test_resizing_from_any_size_to_any_other(kind, corners, centres):
    method = ResizeMethod.NEAREST if "nearest" in kind else ResizeMethod.BILINEAR
    resize = layers.Resize(method, corners, centres, exact_nearest=kind == "exact nearest")
    picture = info((1, None, None, 2), *((kind, 0.1, 3) if "int" in kind else ()))
    network = function([picture, info((None, None))], lambda add, x, like: add(resize, x, add(layers.ShapeOf(), like)))
    sizes = [*random_extents(25, 1, 60, symbols=4), (14, 26, 46, 22), (5, 7, 1, 2), (1, 1, 9, 4)]
    assert_same_bits(network, [[(1, h, w, 2), target] for h, w, *target in sizes])


@pytest.mark.parametrize("mode", [mode for mode in PadMode if mode is not PadMode.CONSTANT])
def test_padding_from_the_tensor_itself(mode):
    network = one_layer(layers.Pad(mode), info((None, None)), [[2, 9], [11, 0]])
    assert_same_bits(network, [[sides] for sides in random_extents(low=1, high=24, symbols=2)])


@pytest.mark.parametrize("count_padding", [False, True])
@pytest.mark.parametrize("padding", [Padding.SAME, ((2, 1), (0, 2))])
def test_the_divisors_of_a_mean(padding, count_padding):
    geometry = {"stride": (2, 3), "dilation": (2, 1), "padding": padding, "ceil_mode": padding is not Padding.SAME}
    pool = layers.Pooling2d(PoolingFunction.AVERAGE, (3, 4), count_padding=count_padding, **geometry)
    sides = random_extents(low=3, high=30, symbols=2)
    assert_same_bits(one_layer(pool, info((1, None, None, 3), "int8", 0.1, 3)), [[(1, *each, 3)] for each in sides])


def test_shapes_and_ranges_as_results():
    def countdown(add, x):
        length = add(layers.Gather(0), add(layers.ShapeOf(), x), np.int32(1))
        return add(layers.Range(), length, np.int32(-4), np.int32(-3))

    calls = [[(2, length, 3)] for (length,) in random_extents(high=200)]
    assert_same_bits(function([info((2, None, 3))], countdown), calls)
    twice = layers.Concat(0)
    assert_same_bits(function([info((2, None, 3))], lambda add, x: add(twice, *[add(layers.ShapeOf(), x)] * 2)), calls)
