"""A kit that checks every layer that a backend claims against CpuRef."""

from armnn_py.testing.cases import Case
from armnn_py.testing.catalogue import CASES
from armnn_py.testing.checks import Outcome, Report, Verdict, check_backend, check_case, check_network, check_shapes

__all__ = [
    "CASES",
    "Case",
    "Outcome",
    "Report",
    "Verdict",
    "check_backend",
    "check_case",
    "check_network",
    "check_shapes",
]
