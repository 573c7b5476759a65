"""`load` recognises a model by its content and hands it to the right reader; `save` and `serialize` write `.armnn`."""

from __future__ import annotations

import os
import re
from pathlib import Path

from armnn_py.errors import ArgumentError, FormatError, UnsupportedError, restated
from armnn_py.forking import delays_forks
from armnn_py.graph import INetwork
from armnn_py.graph.limits import exhaustion_as_error

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview

# Protocol buffers have no magic number, but field 1 comes first, and ONNX's is a small IR version.
_ONNX = rb"\x08[\x02-\x7f]"
# An object, after any byte-order mark. The zero bytes are those of UTF-16, which the json module reads.
_JSON = rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{[\s\0]*["}]'

_EXPORT = "export it to .tflite or .onnx first"
# How files that people mistake for models begin. The first match counts.
_FOREIGN = {
    rb"\s*\Z": "an empty file",
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself; fetch that with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--|\?xml)": "a web page; download the raw file instead",
    rb"\x89HDF\r\n": f"an HDF5 file, as Keras writes; {_EXPORT}",
    rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)": f"a Keras archive; {_EXPORT}",
    rb"PK\x03\x04.{26}[^\0]{0,255}/(data\.pkl|data/|archive_format)": f"a PyTorch file; {_EXPORT}",
    rb"\x80[\x02-\x05].{0,9}\x8a\x0a\x6c\xfc\x9c\x46": f"a PyTorch file; {_EXPORT}",
    rb"\x80[\x02-\x05]": f"a Python pickle; {_EXPORT}",
    rb"\x08\x01\x12": f"a TensorFlow SavedModel; {_EXPORT}",
    rb"\n.{1,5}\n[^\x12]{2,256}\x12.(Placeholder|Const)": f"a frozen TensorFlow graph; {_EXPORT}",
    rb'.{4}\0{4}\{"': f"a safetensors file, which holds weights but no graph; {_EXPORT}",
    rb"GGUF": "a GGUF file, which holds weights but no graph",
    rb"PK\x03\x04": "a zip archive; if it holds a model, unpack it first",
    rb"\x1f\x8b\x08|.{257}ustar": "a gzip or tar archive; if it holds a model, unpack it first",
    rb"\x93NUMPY": "a NumPy array, not a model",
    rb"\x89PNG|\xff\xd8\xff": "a picture, not a model",
}


@exhaustion_as_error("load the model")
@delays_forks
def load(source: ModelSource, *, signature: str | None = None) -> INetwork:
    """Reads a .tflite, .armnn, .onnx or NNAPI JSON model from a path or from bytes, whatever the file is called.

    `signature` picks one entry point of a TFLite model that has several. The network has no hold on the file.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(bytes(source), None, signature)
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"a model is loaded from a path or from bytes, not from {type(source).__name__}")
    content = read_file(source)
    with restated(source):
        return _parse(content, Path(source), signature)


@delays_forks
def save(network: INetwork, path: str | os.PathLike[str], *, release: str | None = None, strict: bool = False) -> None:
    """Writes a `.armnn` file. A save that fails leaves the old file whole, and another format's suffix is refused.

    `release` is Arm NN's: "23.08" by default, or "20.08". `strict=True` refuses what only this package could read back.
    """
    from armnn_py import serializer

    serializer.save(network, path, release=release, strict=strict)


@delays_forks
def serialize(network: INetwork, *, release: str | None = None, strict: bool = False) -> bytes:
    """The bytes that `save` would write."""
    from armnn_py import serializer

    return serializer.serialize(network, release=release, strict=strict)


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise ArgumentError(f"{path!r} is not a path: {error}") from None


@delays_forks
def model_format(content: bytes) -> str:
    """One of "TFLite", "ONNX", "Arm NN" and "NNAPI". For anything else, the error says what the content is."""
    if content[4:8] == b"TFL3":
        return "TFLite"
    if re.match(_ONNX, content):
        return "ONNX"
    if re.match(_JSON, content):
        return "NNAPI"
    for beginning, description in _FOREIGN.items():
        if re.match(beginning, content, re.DOTALL):
            raise FormatError(f"this is {description}")
    from armnn_py import serializer

    if serializer.looks_like_armnn(content):
        return "Arm NN"
    raise FormatError("this is not a TFLite, ONNX, Arm NN or NNAPI model")


def _parse(content: bytes, path: Path | None, signature: str | None) -> INetwork:
    """Each reader is imported only when its format turns up, to keep start-up short."""
    found = model_format(content)
    if found == "TFLite":
        return _parse_tflite(content, signature)
    if signature is not None:
        raise ArgumentError(f"only TFLite models have signatures, and this is an {found} model")
    if found == "ONNX":
        from armnn_py.converters import onnx

        return onnx.convert(content, path)
    if found == "NNAPI":
        from armnn_py.converters import nnapi

        return nnapi.convert(content)
    from armnn_py import serializer

    return serializer.deserialize(content)


def _parse_tflite(content: bytes, signature: str | None) -> INetwork:
    from armnn_py.converters import tflite

    try:
        return tflite.convert(content, signature)
    except UnsupportedError:
        if b"edgetpu-custom-op" not in content:
            raise
        raise UnsupportedError(
            "this model was compiled for the Edge TPU and runs only there; use the .tflite that it was compiled from"
        ) from None
