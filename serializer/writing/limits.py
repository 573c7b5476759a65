"""Holds one of Arm NN's layers against what a release runs."""

from __future__ import annotations

from collections.abc import Sequence

from armnn_py.errors import UnsupportedError
from armnn_py.graph import DataType, TensorInfo
from armnn_py.serializer.writing.releases import HIGHEST_RANK, Release
from armnn_py.serializer.writing.writer import Draft, need

_CONVOLUTIONS = ("Convolution2d", "Convolution3d", "DepthwiseConvolution2d")
_WITH_PARAMETERS = (*_CONVOLUTIONS, "FullyConnected", "Gather", "GatherNd", "QLstm", "ReverseV2")
"""The layers whose further operands have types of their own."""
_CONVERTING = ("ArgMinMax", "Cast", "Comparison", "Dequantize", "DetectionPostProcess", "Fill", "Quantize", "Shape")
"""The layers whose result has a type of its own."""


def check_takes(release: Release, draft: Draft, operands: Sequence[TensorInfo], results: Sequence[TensorInfo]) -> None:
    """Raises `UnsupportedError` where the release would fail on the layer, or run it wrongly."""
    for name in (draft.kind, *(value for value in draft.descriptor.values() if isinstance(value, str))):
        if not release.has(name):
            raise UnsupportedError(f"Arm NN {release.name} has no {name}")
    for info in (*operands, *results):
        need((info.rank or 0) <= HIGHEST_RANK, f"fewer axes than {info} has")
    if draft.kind in release.four_axes_at_most:
        need((operands[0].rank or 0) < HIGHEST_RANK, f"at most four axes for {draft.kind}")
    if draft.kind not in release.idle:
        _check_types(release, draft.kind, operands, results)


def _check_types(release: Release, kind: str, operands: Sequence[TensorInfo], results: Sequence[TensorInfo]) -> None:
    if kind not in release.int64_givers:
        need(all(info.dtype is not DataType.INT64 for info in results), "integers of 32 bits")
    computed = [*(operands[:1] if kind in _CONVOLUTIONS else operands), *(results if kind != "Constant" else ())]
    for info in computed:
        need(info.quantization is None or info.quantization.axis is None, "one scale for a computed tensor")
    if operands and results:
        sources = operands[:1] if kind in _WITH_PARAMETERS else operands
        is_scaled = any(info.dtype is DataType.INT32 and info.quantization for info in (*sources, *results))
        need(kind == "Reshape" or not is_scaled, "int32 without a scale, except for a bias")
        data = {info.dtype for info in sources}
        for dtype in data & release.takers.keys():
            need(kind in release.takers[dtype], f"other data than {dtype.value} for {kind}")
        need(len(data if kind in _CONVERTING else data | {results[0].dtype}) == 1, "one type for operands and result")


def why_idle(release: Release, draft: Draft, tensors: Sequence[TensorInfo]) -> str | None:
    """Why the release reads the layer, but does not run it."""
    unknown = (f"Arm NN needs to know the whole shape of {info}" for info in tensors if not info.is_static)
    return release.idle.get(draft.kind) or next(unknown, None)
