"""Writes operators.md from the importers' and backends' own tables. Run it after adding an operator or a layer type."""

import inspect
import pkgutil
from pathlib import Path

from armnn_py import layers
from armnn_py.backends.cpu_ref.kernel import FUNCTIONS
from armnn_py.backends.lowering import LOWERINGS
from armnn_py.graph import Descriptor
from armnn_py.layers.control import ControlFlow

PAGE = Path(__file__).with_name("operators.md")

# For each format, the module that reads the table of converters, and so has filled it.
IMPORTERS = {
    "TFLite": "armnn_py.converters.tflite.importer",
    "NNAPI": "armnn_py.converters.nnapi.subgraph",
    "ONNX": "armnn_py.converters.onnx.importer",
}

INTRODUCTION = """\
# Operators

Importers turn a model's operators into layers, and backends run layers. `python docs/write_operators.py` generates
this page from the code.

## Layers by backend

CpuRef runs every data type and needs no fixed shapes. CpuAcc and GpuAcc share their kernel descriptions. They may still
decline a layer for its types, shapes or parameters; it then goes to the next backend, and `model.placement` gives the
reason. Inputs in brackets are optional.
"""

OPERATORS = """\
## Operators by importer

Names that differ only in case and underscores share a row. TFLite composites, and ONNX operators that their opset
defines as functions, are also imported through their decompositions. An importer lists all the operators of a model
that it lacks in one error.
"""


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])


def layer_row(kind: type[Descriptor]) -> list[str]:
    inputs = (
        f"[{port.name}]" if port.optional else f"{port.name}..." if port.variadic else port.name
        for port in kind.ports()
    )
    if issubclass(kind, ControlFlow):
        backends = ["the runtime runs its child networks", "CpuAcc, if it takes the children whole"]
    else:
        backends = ["yes" if kind in known else "no" for known in (FUNCTIONS, LOWERINGS)]
    return [f"`{kind.__name__}`", ", ".join(inputs), *backends]


def operator_rows() -> list[list[str]]:
    rows: dict[str, list[list[str]]] = {}
    for column, module in enumerate(IMPORTERS.values()):
        for operator in pkgutil.resolve_name(f"{module}:CONVERTERS"):
            name = getattr(operator, "name", operator)
            rows.setdefault(name.replace("_", "").lower(), [[] for _ in IMPORTERS])[column].append(f"`{name}`")
    return [[", ".join(sorted(names)) for names in row] for _, row in sorted(rows.items())]


def page() -> str:
    kinds = [kind for _, kind in inspect.getmembers(layers, inspect.isclass) if issubclass(kind, Descriptor)]
    by_backend = table(["Layer", "Inputs", "CpuRef", "CpuAcc, GpuAcc"], list(map(layer_row, kinds)))
    return "\n".join([INTRODUCTION, by_backend, OPERATORS, table(list(IMPORTERS), operator_rows())])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
