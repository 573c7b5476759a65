"""Arm NN's layers as ours. Each module declares the readers of one family."""

import importlib
import pkgutil

from armnn_py.serializer.reading.network import build_network

__all__ = ["build_network"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
