"""The OpenCL device of the tests."""

from dataclasses import replace

from armnn_py.backends import Settings, create_backend
from armnn_py.errors import BackendError
from tests.support.needs import need

# Such a device gets the tiles, groups and teams of a GPU, and only standard OpenCL C.
AS_GPU = {
    "is_cpu": False,
    "lanes": 4,
    "compute_units": 8,
    "largest_group": 256,
    "divides_exactly": False,
    "calls_built_ins": False,
}


def open_driver():
    try:
        return create_backend("GpuAcc", Settings(threads=10_000), {})._driver
    except BackendError as error:
        need(False, f"an OpenCL device: {error}")


def pretend(monkeypatch, **traits):
    """Makes GpuAcc generate code for other hardware, and run it on the device that there is."""
    from armnn_py.backends.gpu_acc import driver

    real = driver.hardware_of
    monkeypatch.setattr(driver, "hardware_of", lambda device: replace(real(device), **traits))
    monkeypatch.setattr(driver.Driver, "_open", {})


def spy(monkeypatch, owner, name):
    """The arguments of each call."""
    calls, real = [], getattr(owner, name)

    def recorded(*arguments, **named):
        calls.append((arguments, named))
        return real(*arguments, **named)

    monkeypatch.setattr(owner, name, recorded)
    return calls
