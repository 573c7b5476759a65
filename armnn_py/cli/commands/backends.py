"""`armnn-py backends`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import typer

from armnn_py.backends import list_backends
from armnn_py.cli import options, terminal

Check = Annotated[str | None, typer.Option(metavar="ID", help="Check each layer that it claims against CpuRef.")]


def backends(check: Check = None, as_json: options.Json = False) -> None:
    """Lists the backends, their devices and their options.

    For one that is unavailable, it says why.
    """
    if check is not None:
        _check(check, as_json)
    elif as_json:
        terminal.print_json([asdict(status) for status in list_backends()])
    else:
        _list()


def _list() -> None:
    for status in list_backends():
        terminal.say(f"{status.id} ({status.source})", "bold")
        if status.unavailable is not None:
            terminal.say(f"  unavailable: {status.unavailable}")
        for position, device in enumerate(status.devices):
            notes = ", ".join(filter(None, ["accelerator" if device.is_accelerator else "", device.details]))
            terminal.say(f"  {'other device' if position else 'device'}: {device.name}" + f" ({notes})" * bool(notes))
        if status.option_names:
            terminal.say(f"  options: {', '.join(status.option_names)}")


def _check(backend: str, as_json: bool) -> None:
    from armnn_py.testing import CASES, check_backend

    report = check_backend(backend, terminal.with_progress(CASES, "Checking"))
    if as_json:
        terminal.print_json([asdict(outcome) | {"verdict": outcome.verdict.value} for outcome in report.outcomes])
    else:
        terminal.say_lines(str(report))
    raise typer.Exit(0 if report.ok else 1)
