"""CpuRef: every layer in plain NumPy. It defines what is right."""

from armnn_py.backends.cpu_ref.backend import CpuRef, can_evaluate, evaluate, overflows_float16
from armnn_py.declaring import import_families

__all__ = ["CpuRef", "can_evaluate", "evaluate", "overflows_float16"]

import_families(__name__)
