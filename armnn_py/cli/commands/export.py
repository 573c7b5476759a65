"""`armnn-py export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from armnn_py.cli import options, terminal
from armnn_py.cli.setup import Exact, Setup, Shapes


def export(
    model: options.ModelPath,
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")] = Path("."),
    name: Annotated[str, typer.Option(help="Of the files, and the prefix of the functions.")] = "net",
    target: Annotated[
        str | None, typer.Option(metavar="TRIPLE", help="Such as aarch64-linux-gnu.  [default: this machine]")
    ] = None,
    cpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as cortex-a53, cortex-a76, neoverse-v1 or x86-64-v3.")
    ] = None,
    shapes: Shapes = None,
    bounds: Annotated[
        list[str] | None,
        typer.Option(
            "--bound",
            metavar="NAME=NUMBER",
            help="Let each run choose an extent up to this. Name it as the model does, or as INPUT:AXIS.",
        ),
    ] = None,
    exact: Exact = False,
    compact: Annotated[bool, typer.Option(help="Keep the arena small, even where that costs some speed.")] = True,
    signature: options.Signature = None,
    json: options.Json = False,
) -> None:
    """Compiles a model to an object file and a header for C programs."""
    from armnn_py.export import export

    network, chosen = Setup(shapes=shapes, signature=signature).load(model)
    largest = {extent: int(bound) for extent, bound in options.parts_of(bounds, r"(.+)=([0-9]{1,18})", "NAME=NUMBER")}
    exported = export(
        network,
        folder,
        name=name,
        target=target,
        cpu=cpu,
        shapes=chosen["shapes"],
        bounds=largest,
        exact=exact,
        compact=compact,
    )
    if json:
        files = {"object_file": str(exported.object_file), "header": str(exported.header), "cpu": exported.cpu}
        sizes = {"arena_bytes": exported.arena_size, "live_bytes": exported.live_bytes}
        extents = [{"name": key, "min": each[0], "max": each[-1]} for key, each in exported.extents.items()]
        terminal.print_json({**files, **sizes, "extents": extents, "conditions": exported.conditions})
        return
    size, arena, alive = map(
        terminal.format_bytes, (exported.object_file.stat().st_size, exported.arena_size, exported.live_bytes)
    )
    terminal.say(f"wrote {exported.object_file} ({size}) and {exported.header} for {exported.cpu}")
    terminal.say(f"the arena is {arena}, for {alive} of tensors alive at once")
    for number, (extent, served) in enumerate(exported.extents.items()):
        terminal.say(f"extents[{number}] is {extent!r}, from {served[0]} to {served[-1]}")
    for condition in exported.conditions:
        terminal.say(f"a run also requires that {condition}")
