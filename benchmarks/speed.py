"""Prints our time for each model beside LiteRT's (for .tflite) or ONNX Runtime's (for .onnx). Below 1 we are faster.

Both sides get the same random inputs and the same number of threads, and run in turns; the times are medians.
"""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

import armnn_py as ann
from armnn_py.cli import terminal
from armnn_py.cli.inputs import random_feed
from armnn_py.cli.peers import peer_for
from armnn_py.cli.setup import Setup
from armnn_py.cli.timing import sample_in_turns


def race(path: Path, arguments: argparse.Namespace) -> tuple[str, float, float]:
    """The peer's name, our seconds and its seconds."""
    network, chosen = Setup(backends=arguments.backends, shapes=arguments.shape, threads=arguments.threads).load(path)
    model = ann.compile(network, **chosen)
    arrays = random_feed(model.inputs).arrays
    peer = peer_for(path, arrays)
    with peer.failures_explained():
        peer.load(arguments.threads)
        peer.run()
    model(*arrays)
    ours, theirs = map(statistics.median, sample_in_turns([lambda: model(*arrays), peer.run], 15, arguments.seconds))
    return peer.name, ours, theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".tflite or .onnx files")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--backends", action="append", help="in order of preference, separated by commas")
    parser.add_argument("--shape", action="append", help="[NAME=]1,128 in place of an input's own shape")
    parser.add_argument("--seconds", type=float, default=1.0, help="the least time for each side of each model")
    arguments = parser.parse_args()

    rows, ratios = [], []
    for path in terminal.with_progress(arguments.models, "Timing"):
        try:
            peer, ours, theirs = race(path, arguments)
        except ann.Error as error:
            terminal.complain("error", f"{path.name}: {error}")
            continue
        ratios.append(ours / theirs)
        rows.append((path.name, *map(terminal.format_seconds, (ours, theirs)), peer, f"{ours / theirs:.2f}"))
    terminal.table(f"{arguments.threads} thread(s)", ["model", ">armnn-py", ">peer", "", ">ratio"], rows)
    if ratios:
        terminal.say(f"Geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}")
    return int(len(ratios) < len(arguments.models))


if __name__ == "__main__":
    raise SystemExit(main())
