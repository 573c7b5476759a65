"""What is generated for any hardware, without compiling it."""

import math
from dataclasses import replace

import pytest

import armnn_py as ann
from armnn_py.backends.lowering import Program
from armnn_py.testing import CASES
from tests.support.opencl import AS_GPU

pytest.importorskip("pyopencl")

from armnn_py.backends.gpu_acc.halves import with_half_operands
from armnn_py.backends.gpu_acc.nests import as_nests
from armnn_py.backends.gpu_acc.source import render
from armnn_py.backends.gpu_acc.tiling import candidate_tilings, choose_tiling

BY_NAME = {case.name: case for case in CASES}


def nests_of(case, **options):
    stages = ann.optimize(case.build()[0], ["GpuAcc", "CpuRef"], **options).stages
    programs = [Program.of(stage.subgraph) for stage in stages if stage.backend.id == "GpuAcc"]
    return [nest for program in programs for kernel in program.kernels for nest in as_nests(kernel)]


@pytest.fixture
def gpu(driver):
    return replace(driver.hardware, **AS_GPU)


def test_every_candidate_respects_the_devices_limits(gpu):
    small = replace(gpu, largest_group=24, largest_group_shape=(8, 16, 1), local_bytes=512)
    for nest in (nest for case in CASES[::3] for nest in nests_of(case)):
        for hardware in (gpu, small):
            for tiling in candidate_tilings(nest, hardware):
                assert math.prod(tiling.group) <= hardware.largest_group
                assert all(size <= most for size, most in zip(tiling.group, hardware.largest_group_shape, strict=True))
                assert tiling.team == 1 or math.prod(tiling.group) * 4 * 8 <= hardware.local_bytes
                assert tiling.rows <= nest.shape[-2]
                assert tiling.columns <= nest.shape[-1]


@pytest.mark.parametrize("name", ["Softmax-long-float32", "FullyConnected-one-row-float32", "Reduce-max-rows-float32"])
def test_a_gpu_shares_a_long_reduction_among_a_team(name, gpu):
    assert all(choose_tiling(nest, gpu).team >= 16 for nest in nests_of(BY_NAME[name]) if nest.over)


def test_float16_is_stored_everywhere_and_computed_where_the_device_can(gpu):
    nests = with_half_operands(nests_of(BY_NAME["Convolution2d-3x3-float32"], float16=True))
    (product,) = (nest for nest in nests if nest.over)
    for has_float16 in (False, True):
        hardware = replace(gpu, has_float16=has_float16)
        code = render(product, choose_tiling(product, hardware), hardware).code
        assert all("half *" in parameter for parameter in code.parameters[:2])
        assert ("multiply_add_half4" in code.body) == has_float16
        # Where float16 overflows, the tile is done again in float32.
        assert "multiply_add_float4" in code.body.rpartition("isfinite(")[2]
