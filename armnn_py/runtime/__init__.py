"""Runs optimized networks."""

from armnn_py.runtime.context import CompileOptions
from armnn_py.runtime.model import Model, compile
from armnn_py.runtime.profiler import LayerProfiler
from armnn_py.runtime.telemetry import TelemetryProfiler
from armnn_py.runtime.variants import SymbolWarning

__all__ = ["CompileOptions", "LayerProfiler", "Model", "SymbolWarning", "TelemetryProfiler", "compile"]
