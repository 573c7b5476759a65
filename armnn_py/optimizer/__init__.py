"""Rewrites a network, gives each layer to a backend, and cuts it into subgraphs."""

from armnn_py.optimizer.open_network import OpenNetwork, optimize
from armnn_py.optimizer.optimized import ControlStage, OptimizedNetwork, PlacementRow, RemainderStage, Stage
from armnn_py.optimizer.options import DEFAULT_BACKENDS, BackendChoice, OptimizerOptions, open_backends

__all__ = [
    "DEFAULT_BACKENDS",
    "BackendChoice",
    "ControlStage",
    "OpenNetwork",
    "OptimizedNetwork",
    "OptimizerOptions",
    "PlacementRow",
    "RemainderStage",
    "Stage",
    "open_backends",
    "optimize",
]
