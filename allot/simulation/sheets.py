"""Reads CSV files as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from schemas.errors import InputError
from schemas.text import quoted

_SEPARATORS = ",;\t|"
_LATEST_HEADER = 30  # Lines of titles and notes may come before it.
_PLAIN = re.compile(r"\+?[0-9]{1,18}([.,][0-9]{1,18})?([eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?:\1[0-9]{3}){0,5}(?!\1)([.,]0+)?")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    separator: str

    def error(self, column: str, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}, column {column}: {problem}")

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str, most: int) -> int:
        text = self.text(column)
        value = int(text) if text.isascii() and text.isdigit() and len(text) < 19 else self._formatted(column)
        if value is None or value > most:
            found = f"it is {quoted(text)}" if text else "it is empty"
            raise self.error(column, f"{found}. Write a whole number from 0 to {most}")
        return value

    def _formatted(self, column: str) -> int | None:
        text = self.text(column)
        if grouped := _GROUPED.fullmatch(text):
            # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
            decimal_marks = {",": ".", ";": ","}.get(self.separator, ".,")
            mark, zero_decimals = grouped.groups("")
            if mark in decimal_marks and text.count(mark) == 1 and not zero_decimals:
                raise self.error(column, f"{quoted(text)} may be thousands or a fraction. Write digits only")
            return int(text.removesuffix(zero_decimals).replace(mark, ""))
        if _PLAIN.fullmatch(text) and (value := Decimal(text.replace(",", "."))) == int(value):
            return int(value)
        return None


class _Header(NamedTuple):
    line_index: int
    separator: str
    columns: list[str]


def read_rows(path: Path, text: str, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Yield the rows below the header, without the empty ones. Other columns are ignored."""
    lines = list(io.StringIO(text, newline=""))
    start, separator, header = _find_header(path, lines, required)
    places = {name: header.index(name) for name in (*required, *optional) if name in header}
    if twice := [name for name in places if header.count(name) > 1]:
        raise InputError(f"{path}, line {start + 1}: the column {twice[0]} is given twice. Remove one")
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = start + 2 + reader.line_num
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: {error}. Check the row's quotes") from None
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}, column {len(header) + 1}: the header has only {len(header)} columns. "
                f"Put a cell that contains {separator!r} in quotes"
            )
        if any(cells):
            cells += [""] * (len(header) - len(cells))
            yield Row(path, line, {name: cells[place] for name, place in places.items()}, separator)


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> _Header:
    nearest_line, fewest_missing = 1, list(required)
    for number, line in enumerate(islice(lines, _LATEST_HEADER)):
        for separator in _SEPARATORS:
            cells = next(
                csv.reader([line[:10_000].replace("\0", "")], delimiter=separator, skipinitialspace=True), []
            )
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            missing = [name for name in required if name not in header]
            if not missing:
                return _Header(number, separator, header)
            if len(missing) < len(fewest_missing):
                nearest_line, fewest_missing = number + 1, missing
    raise InputError(
        f"{path}, line {nearest_line}: the header lacks {', '.join(fewest_missing)}. "
        f"Give a CSV file with the columns {','.join(required)}, or Kubernetes manifests"
    )
