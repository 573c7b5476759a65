"""Arm NN's layers as ours. Each module declares the readers of one family."""

from armnn_py.declaring import import_families
from armnn_py.serializer.reading.network import build_network

__all__ = ["build_network"]

import_families(__name__)
