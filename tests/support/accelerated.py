"""Runs a network on each kind of generated code."""

import armnn_py as ann
from tests.support.exporting import Job, run_exported
from tests.support.graphs import run_reference
from tests.support.opencl import AS_GPU, open_driver, pretend

DEVICES = ["native", "portable", "arm", "opencl", "gpu"]


def run_on(device, network, inputs, monkeypatch, folder):
    """The outputs. No other backend is there to fall back to."""
    if device == "arm":
        return run_exported(folder, [Job(device, network, inputs, run_reference(network, *inputs))], "cortex-a53")[0]
    if device in ("native", "portable"):
        options = {"CpuAcc": {"target": device}} if device == "portable" else {}
        return ann.compile(network, ["CpuAcc"], backend_options=options)(*inputs)
    open_driver()
    if device == "gpu":
        pretend(monkeypatch, **AS_GPU)
    return ann.compile(network, ["GpuAcc"])(*inputs)
