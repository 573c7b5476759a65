"""The description of a format's tables.

A table is its fields in slot order, each `name:type` or `name:type=default`. `[T]` is a vector, `a,b:T` are two
fields of one type, `@N` skips to slot N, and a union takes two slots.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from armnn_py.errors import FormatError

NUMBERS = {
    "bool": "?",
    "byte": "b",
    "ubyte": "B",
    "short": "h",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "long": "q",
    "ulong": "Q",
    "float": "f",
}
"""The code of each type, for `struct` and for NumPy."""


@dataclass(frozen=True)
class Field:
    name: str
    slot: int
    type: str
    is_vector: bool
    default: Any
    """What an absent number or enum stands for."""
    codes: str
    """The numbers that make up a value, or an item of a vector. Strings, tables and unions have none."""


class Schema:
    """The first table is the root. An enum's members are numbered from 0, and a struct is numbers of one size."""

    def __init__(
        self,
        name: str,
        identifier: bytes,
        tables: Mapping[str, str],
        unions: Mapping[str, Mapping[int, str]],
        enums: Mapping[str, Sequence[str]] = {},
        structs: Mapping[str, str] = {},
    ) -> None:
        self.name, self.identifier, self.root = name, identifier, next(iter(tables))
        self.unions, self.enums = unions, enums
        self._codes = NUMBERS | dict.fromkeys(enums, "B") | dict(structs)
        self.tables = {table: {field.name: field for field in self._fields(text)} for table, text in tables.items()}
        self.slot_counts = {
            table: max((field.slot + self._width(field.type) for field in fields.values()), default=0)
            for table, fields in self.tables.items()
        }

    def damaged(self, detail: str) -> FormatError:
        return FormatError(f"the {self.name} file is truncated or damaged: {detail}")

    def _fields(self, text: str) -> Iterator[Field]:
        slot = 0
        for word in text.split():
            if word.startswith("@"):
                slot = int(word[1:])
                continue
            names, declared = word.split(":")
            spelled, _, stated = declared.partition("=")
            element, default = spelled.strip("[]"), self._default(spelled, stated or "0")
            for name in names.split(","):
                yield Field(name, slot, element, element != spelled, default, self._codes.get(element, ""))
                slot += self._width(element)

    def _width(self, element: str) -> int:
        return 2 if element in self.unions else 1

    def _default(self, spelled: str, text: str) -> Any:
        if spelled in self.enums:
            return self.enums[spelled][int(text)]
        return {"bool": bool, "float": float}.get(spelled, int)(float(text)) if spelled in NUMBERS else None
