"""The arguments that several commands share."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from armnn_py.errors import ArgumentError, UnsupportedError

MODEL = typer.Argument(metavar="MODEL", help="A .tflite, .onnx, .armnn or NNAPI JSON file.")
ModelPath = Annotated[Path, MODEL]
InputFiles = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT",
        help=".npy, .npz, picture or text files, in the inputs' order or as NAME=FILE. Without any, random values.",
    ),
]
Signature = Annotated[str | None, typer.Option(help="The entry point of a TFLite model that has several.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")]


def comma_separated(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def parts_of(written: Sequence[str] | None, pattern: str, form: str) -> Iterator[tuple[str, ...]]:
    for text in written or ():
        if not (match := re.fullmatch(pattern, text)):
            raise ArgumentError(f"{text!r} is not of the form {form}")
        yield match.groups()


def text_of(content: bytes, errors: str = "strict") -> str:
    """Of a file that an argument names: UTF-8, or the UTF-16 that Excel and PowerShell write."""
    return content.decode(json.detect_encoding(content), errors)


def refuse_to_overwrite(model: Path, target: Path) -> None:
    if target.exists() and target.samefile(model):
        raise ArgumentError(f"{target} is the model itself; name another file to write")


def optional_module(name: str, package: str, purpose: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise UnsupportedError(f"{purpose} needs {package} ({error}): pip install {package}") from None
