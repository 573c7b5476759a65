"""Inputs that a call may leave out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from armnn_py.graph.tensor import TensorInfo

if TYPE_CHECKING:
    from armnn_py.graph.network import INetwork


class Defaults(NamedTuple):
    """A network holds default values as constants, which importers and passes are free to fold into other layers.

    So a call that gives another value runs another network, which only the importer can make.
    """

    types: Mapping[str, TensorInfo]
    """By the inputs' names."""
    network_taking: Callable[[Collection[str]], INetwork]
    """Gives the network that takes these inputs too, in this order, after the others."""
