"""Streaming changes where and when rows are computed, never what they hold."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.cpu_acc.cpus import Cpu
from armnn_py.backends.cpu_acc.scheduling.steps import Slide
from armnn_py.backends.cpu_acc.targets import choose_target
from armnn_py.export import export
from armnn_py.export.compiler import fitted, image_of, optimized
from armnn_py.export.interface import Interface
from tests.support.exporting import job_of, mismatches, run_exported
from tests.support.graphs import info, random_array, random_inputs
from tests.support.random_graphs import batch_network, random_network
from tests.support.schedules import run_image


def separable_blocks(dtype, side=24, channels=16, blocks=3, skip=False):
    rng, network = np.random.default_rng(0), ann.INetwork()
    scale, same = None if dtype == "float32" else 0.05, layers.Padding.SAME
    tensor = info(None, dtype, scale, 7)

    def weights(*shape):
        stored = info(shape, dtype, scale and 0.004, 120 if dtype == "uint8" else 0)
        return network.add_constant(random_array(stored, rng), stored)

    x = first = network.add_input(tensor.with_shape((1, side, side, channels)))
    for _ in range(blocks):
        x = network.add(layers.DepthwiseConvolution2d(padding=same), x, weights(1, 3, 3, channels), output=tensor)
        x = network.add(layers.Convolution2d(), x, weights(channels, 1, 1, channels), output=tensor)
    network.add_output(
        network.add(layers.ElementwiseBinary(layers.BinaryOperation.ADD), x, first, output=tensor) if skip else x
    )
    return network


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
@pytest.mark.parametrize("skip", [False, True])
def test_the_arena_is_within_a_fifth_of_the_live_tensors(dtype, skip, tmp_path):
    network = separable_blocks(dtype, skip=skip)
    alive = (3 if skip else 2) * 24 * 24 * 16 * np.dtype(dtype).itemsize
    exported = export(network, tmp_path / "alone")
    assert exported.live_bytes == alive
    assert exported.arena_size <= 1.2 * alive
    jobs = [job_of(dtype, network, random_inputs(network))]
    assert mismatches(jobs, run_exported(tmp_path, jobs)) == []


def test_without_compact_the_arena_is_cpu_accs(tmp_path):
    exported = export(separable_blocks("int8"), tmp_path, compact=False)
    assert exported.arena_size > 2 * exported.live_bytes


def test_the_tightest_schedules_of_random_graphs_compute_the_same_bits():
    target, slides = choose_target(Cpu.host()), []
    for seed, dtype in enumerate(["int8", "float32", "uint8"] * 8):
        _, network = optimized((random_network if seed % 4 else batch_network)(seed, dtype))
        try:
            usual = image_of(network, Interface.of(network), target, exact=False, compact=False)
        except ann.UnsupportedError:
            continue
        tight, inputs = fitted([usual], budget=usual.arena_size // 4), random_inputs(network, seed)
        assert tight.arena_size <= usual.arena_size
        results = (run_image(image, inputs) for image in (usual, tight))
        for want, got in zip(*results, strict=True):
            np.testing.assert_array_equal(got, want, f"seed {seed}")
        slides += [step for (chunk,) in tight.schedule.phases for step in chunk if isinstance(step, Slide)]
    assert {slide.source.storage == slide.destination.storage for slide in slides} == {True, False}
