"""`armnn-py convert`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from armnn_py.cli import options, terminal
from armnn_py.files import load, save


def convert(
    source: options.ModelPath,
    target: Annotated[Path, typer.Argument(metavar="OUT.armnn", help="The file to write.")],
    release: Annotated[str | None, typer.Option(metavar="23.08|20.08", help="Write for this Arm NN.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Refuse what only armnn-py could read back.")] = False,
    signature: options.Signature = None,
) -> None:
    """Saves a model as an Arm NN file."""
    save(load(source, signature=signature), target, release=release, strict=strict)
    terminal.say(f"wrote {target} ({terminal.format_bytes(target.stat().st_size)})")
