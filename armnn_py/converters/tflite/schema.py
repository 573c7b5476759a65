"""The names of operators and the fields of their options, from the `tflite` package."""

from __future__ import annotations

import struct
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace
from typing import Any

import numpy as np

from armnn_py.converters.tflite.flatbuffer import DAMAGED, Table
from armnn_py.errors import FormatError

# What is younger than the package, and read by its position.
_YOUNGER_TABLES = {("BuiltinOptions2", 23): "StablehloCaseOptions"}
_YOUNGER_FIELDS = {"FullyConnectedOptions": 1, "StablehloCaseOptions": 1}


@cache
def _module(name: str) -> Any:
    """One module of the package. Importing the package itself would load 190 modules and double our start-up time."""
    package = find_spec("tflite")
    spec = package and PathFinder.find_spec(f"tflite.{name}", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"the tflite package is missing, or something else of that name hides it: {package}")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _generated(name: str) -> Any:
    return getattr(_module(name), name)


@cache
def _field_count(table: str) -> int:
    """The generated code states it only to a builder."""
    counts: list[int] = []
    _module(table).Start(SimpleNamespace(StartObject=counts.append))
    return counts[0]


@cache
def names(enumeration: str) -> dict[int, str]:
    """The members of an enumeration or union of the schema, by value."""
    return {value: name for name, value in vars(_generated(enumeration)).items() if not name.startswith("_")}


def builtin_name(code: int) -> str:
    # This operator is younger than the package.
    return "STABLEHLO_CASE" if code == 209 else names("BuiltinOperator").get(code, f"builtin {code}")


class Options:
    """An operator's options table, with the schema's field names: `options["stride_w"]`."""

    def __init__(self, union: str, tag: int, table: Table | None) -> None:
        self.table = table
        self._accessors = None
        self._kind = _YOUNGER_TABLES.get((union, tag)) or names(union).get(tag, f"options of type {tag}")
        self._is_set = table is not None and tag != 0
        if table is not None and tag and tag in names(union):
            self._accessors = _generated(self._kind)()
            self._accessors.Init(table.content, table.position)

    def require_known(self) -> None:
        if self.table is not None and self._is_set:
            packaged = 0 if self._accessors is None else _field_count(self._kind)
            self.table.require_known(packaged + _YOUNGER_FIELDS.get(self._kind, 0), f"its {self._kind}")

    def __getitem__(self, name: str) -> Any:
        value = self.get(name, None)
        if value is None:
            raise FormatError(f"the option '{name}' is missing")
        return value

    def get(self, name: str, default: Any) -> Any:
        """The field, or `default` where the operator has no such table. A vector comes as a list."""
        stem = name.title().replace("_", "")
        accessor = getattr(self._accessors, stem + "AsNumpy", None) or getattr(self._accessors, stem, None)
        if accessor is None:
            return default
        try:
            value = accessor()
        except (struct.error, IndexError, OverflowError, TypeError, ValueError) as error:
            raise FormatError(f"{DAMAGED}: option '{name}': {error}") from None
        if accessor.__name__.endswith("AsNumpy"):
            # The accessor gives 0 for a vector that is absent.
            return value.tolist() if isinstance(value, np.ndarray) and value.size else default
        return default if value is None else value
