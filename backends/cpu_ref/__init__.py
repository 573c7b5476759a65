"""CpuRef: every layer in plain NumPy. It defines what is right."""

import importlib
import pkgutil

from armnn_py.backends.cpu_ref.backend import CpuRef, can_evaluate, evaluate, overflows_float16

__all__ = ["CpuRef", "can_evaluate", "evaluate", "overflows_float16"]

# Importing a family's module declares its reference functions.
for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
