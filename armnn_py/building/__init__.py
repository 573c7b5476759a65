"""The one way in which importers, writers and passes build graphs, and the decompositions that they share."""

from armnn_py.building.tensors import END, Argument, GraphBuilder, Tensor, UnknownRankError

__all__ = ["END", "Argument", "GraphBuilder", "Tensor", "UnknownRankError"]
