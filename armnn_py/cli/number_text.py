"""Reads a tensor from text: a plain list of numbers, or a table as a spreadsheet saves it in any country."""

from __future__ import annotations

import csv
import math
import re
from typing import NamedTuple

import numpy as np

from armnn_py.errors import ArgumentError, FormatError
from armnn_py.graph import Array, TensorInfo

_NUMBER = re.compile(r"(?ai)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)")
_CELL_WITH_NUMBER = re.compile(r'(?i)(^|[,;|\t])[\s"]*[-+]?(\.?\d|(inf|infinity|nan)\b)')
# By decimal mark: a number whose thousands are set apart, as in 1,234.5 and in 1.234,5.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\u2019\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\u2019\s]\d{3})+(,\d*)?"),
}


class _Cell(NamedTuple):
    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line} has {self.text[:40]!r}"


_Table = list[list[_Cell]]


def holds_numbers(text: str) -> bool:
    """Pictures have control characters, except that Netpbm's may be all digits after a letter P."""
    return bool(re.search(r"(?ai)\d|\b(nan|inf)\b", text)) and not re.search(r"\AP[1-7fF]\s|[\0-\x08\x0e-\x19]", text)


def listed_numbers(text: str, info: TensorInfo) -> tuple[Array, list[str]]:
    """The tensor, and notes on how it was read. Whole numbers are an integer input's stored values."""
    lines = dict(enumerate(text.replace("\u2212", "-").splitlines(), start=1))
    if stated := re.fullmatch(r'(?i)"?sep=(.)\W*', lines[1]):
        del lines[1]
    start = next((at for at, line in lines.items() if _CELL_WITH_NUMBER.search(line) and line[:2] != "# "), None)
    if start is None:
        raise FormatError("no line of this text is a list of numbers")
    has_heading = any(re.search(r"\w", line) for at, line in lines.items() if at < start)
    lines = {at: line for at, line in lines.items() if at >= start}
    table = _table(lines, stated[1]) if stated else _unstated_table(lines, info)
    cells = [cell for row in table for cell in row]
    # A spreadsheet separates with semicolons where the comma is taken for fractions.
    has_semicolons = stated[1] == ";" if stated else ";" in lines[start]
    mark = _decimal_mark(cells, usual="," if has_semicolons else ".")
    _check_columns(table, info)
    notes = ["the text above the numbers was skipped"] if has_heading else []
    notes += ["commas were read as decimal marks"] if mark == "," else []
    return _tensor([_plain(cell.text, mark) or "" for cell in cells], info), notes


def _unstated_table(lines: dict[int, str], info: TensorInfo) -> _Table:
    """Commas separate numbers, unless something else does or there would be too many for the input."""
    text = "\n".join(lines.values())
    if separator := re.search(r"[;|]", text):
        return _table(lines, separator[0])
    if '"' in text:
        return _table(lines, "\t" if "\t" in text else ",")
    if "," not in text:
        return _table(lines, "\t") if "\t" in text and " " not in text else _split(lines, r"\S+")
    words, parts = _split(lines, r"\S+"), _split(lines, r"[^\s,]+")
    may_be_decimal = all(_plain(cell.text, ",") for row in words for cell in row)
    if "\t" in text and (may_be_decimal or all(_plain(cell.text, ".") for row in words for cell in row)):
        return _table(lines, "\t")
    fills_rows = info.shape and _fits(parts, info) and all(len(row) == info.shape[-1] for row in parts)
    if may_be_decimal and _fits(words, info) and not fills_rows:
        if _fits(parts, info):
            doubtful = next(cell for row in words for cell in row if "," in cell.text)
            raise FormatError(f"{doubtful}, which may be one number or two; add a first line 'sep=;' or 'sep=,'")
        return words
    return [[_Cell(at, word) for at, cell in row for word in cell.split()] for row in _table(lines, ",")]


def _split(lines: dict[int, str], cell: str) -> _Table:
    rows = ([_Cell(at, each) for each in re.findall(cell, line)] for at, line in lines.items())
    return list(filter(None, rows))


def _table(lines: dict[int, str], separator: str) -> _Table:
    """Empty rows and columns are left out. Any other gap would shift the numbers behind it."""
    try:
        rows = {
            at: [each.strip() for each in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            for at, line in lines.items()
        }
    except (csv.Error, ValueError) as error:
        raise FormatError(f"this is not a table of numbers: {error}") from None
    filled = {column for row in rows.values() for column, text in enumerate(row) if text}
    table = []
    for at, row in rows.items():
        end = max((column for column, text in enumerate(row) if text), default=-1)
        if gaps := [column for column in range(end) if column in filled and not row[column]]:
            raise FormatError(f"line {at} has no number in column {gaps[0] + 1}")
        table.append([_Cell(at, text) for text in row if text])
    return list(filter(None, table))


def _item_size(info: TensorInfo) -> int:
    return math.prod(extent or 1 for extent in info.shape or ())


def _fits(table: _Table, info: TensorInfo) -> bool:
    count = sum(map(len, table))
    return count == info.size if info.is_static else count % _item_size(info) == 0


def _check_columns(table: _Table, info: TensorInfo) -> None:
    """A column too many or too few could add up to another size of batch, with every item shifted."""
    if len(table) < 2 or not info.shape or info.shape[0] is not None or None in info.shape[1:]:
        return
    width, size = len(table[0]), _item_size(info)
    if all(len(row) == width for row in table) and size % width and width % size:
        raise ArgumentError(f"its {width} columns do not fit {info}, whose items have {size} numbers each")


def _plain(text: str, mark: str) -> str | None:
    """The number as Python writes it, if it is one with this decimal mark."""
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^-+\d{mark}]", "", text)
    elif mark == "," and "." in text:
        return None
    text = text.replace(mark, ".")
    return text if _NUMBER.fullmatch(text) else None


def _decimal_mark(cells: list[_Cell], usual: str) -> str:
    """The one with which every cell is a number. Where both will do, only the `usual` one may occur."""
    misfits = {mark: next((cell for cell in cells if not _plain(cell.text, mark)), None) for mark in ".,"}
    if all(misfits.values()):
        if wrong := next((cell for cell in cells if not any(_plain(cell.text, mark) for mark in ".,")), None):
            raise FormatError(f"{wrong}, which is not a number")
        raise FormatError(f"{misfits['.']} and {misfits[',']}; write all numbers with one decimal mark")
    if any(misfits.values()):
        return "," if misfits["."] else "."
    unusual = "," if usual == "." else "."
    if doubtful := next((cell for cell in cells if unusual in cell.text), None):
        remedy = f"write fractions with '{usual}', and thousands with no mark"
        raise FormatError(f"{doubtful}, which may be a fraction or thousands; {remedy}")
    return "," if any("," in cell.text for cell in cells) else "."


def _tensor(numbers: list[str], info: TensorInfo) -> Array:
    stored = not info.dtype.is_float and all(each.lstrip("+-").isdecimal() for each in numbers)
    try:
        values = np.array(list(map(int if stored else float, numbers)), info.dtype.numpy if stored else float)
        return values if info.shape is None else values.reshape([-1 if each is None else each for each in info.shape])
    except (OverflowError, ValueError) as error:
        raise ArgumentError(f"its {len(numbers)} numbers do not make a tensor of type {info}: {error}") from None
