"""Runs .armnn files on the real Arm NN: 20.08 as Debian 12 installs it, and 23.08 as `.ci/fetch-armnn` unpacks it."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.needs import ROOT, need, program, shared
from tests.support.processes import call

RELEASES = ("20.08", "23.08")
_UNPACKED = ROOT / ".cache/armnn-23.08/usr"


def _built(*options):
    binary = Path(tempfile.mkdtemp(), "armnn_oracle")
    atexit.register(shutil.rmtree, binary.parent)
    call(program("g++", "g++"), "-std=c++17", shared("tools/armnn_oracle.cpp"), "-o", binary, *options)
    return binary


@cache
def _runner(release):
    """The command that runs a file, and what it needs in its environment."""
    if release == "20.08":
        need(Path("/usr/include/armnn/ArmNN.hpp").exists(), "Debian's libarmnn-dev and libarmnn-cpuref-backend22")
        return [_built("-larmnnSerializer", "-larmnn")], {}
    need(_UNPACKED.exists(), "Arm NN 23.08, which .ci/fetch-armnn unpacks")
    # It is built against newer C and C++ libraries than the system's, so it runs under their own loader.
    (loader,) = _UNPACKED.glob("lib/*/ld-linux*")
    folder = loader.parent
    libraries = folder / "libarmnnSerializer.so", folder / "libarmnn.so"
    binary = _built(f"-I{_UNPACKED}/include", *libraries, "-Wl,--allow-shlib-undefined")
    return [loader, "--library-path", folder, binary], {"ARMNN_BACKENDS_DIR": str(folder / "armnn33")}


def run_on_arm_nn(content, inputs, like, release="20.08"):
    """The outputs, with the types and shapes of the arrays in `like`."""
    command, variables = _runner(release)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.armnn").write_bytes(content)
        for index, array in enumerate(inputs):
            Path(folder, f"in{index}.bin").write_bytes(array.tobytes())
        call(*command, Path(folder, "model.armnn"), folder, env=os.environ | variables)
        return [np.fromfile(Path(folder, f"out{i}.bin"), each.dtype).reshape(each.shape) for i, each in enumerate(like)]
