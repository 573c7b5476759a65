"""The ONNX importer. Its modules need the `onnx` package, so they are imported on first use."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from armnn_py.errors import UnsupportedError
from armnn_py.graph import INetwork

__all__ = ["convert"]


def convert(content: bytes, path: Path | None = None) -> INetwork:
    """The network of an .onnx file. External data is read only from the folder of `path`, or of what it links to."""
    if find_spec("onnx") is None:
        raise UnsupportedError(
            'reading an ONNX model needs the onnx package: run `pip install ".[onnx]"` in your clone of armnn-py'
        )
    from armnn_py.converters.onnx.importer import import_model
    from armnn_py.converters.onnx.model import Model

    return import_model(Model(content, path))
