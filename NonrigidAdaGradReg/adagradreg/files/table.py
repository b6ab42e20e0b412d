"""Rows of a text table, as people and spreadsheets save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from adagradreg.core.errors import InputError

MAX_ROWS = 1_000_000
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SPACED_NUMBERS = re.compile(r"\d\s+[-+]?\d")
_QUOTED = re.compile(r'(?<![^,;\t\n])"(?:[^"]|"")*+"(?![^,;\t\r\n])')
# "#1" may be a name, and "#DIV/0!" is what a spreadsheet puts in place of a number.
_NO_COMMENT = re.compile(r"#(\d+|N/?[AV]|[A-Z/0]+[!?])")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    line: int
    text: str
    cells: list[str]
    by_spaces: bool

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not _NO_COMMENT.fullmatch(self.cells[0])

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int) -> float | None:
        cell = self.cell(column).replace("\N{MINUS SIGN}", "-")
        return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def split_rows(text: str, header: Collection[str] = (), most: int = MAX_ROWS) -> list[Row]:
    """Return the rows that hold anything, without their trailing empty cells.

    A table of text is told by the names in its `header`, and one of numbers by its numbers.
    """
    text = _QUOTED.sub(lambda cell: re.sub(r"[\r\n]+", " ", cell[0]), text)
    # Slicer keeps the carriage return of a Windows file in a cell, and writes it out again.
    lines = re.split(r"\r\n?|\n", text.replace("\r,", ",") if "\n" in text else text)
    if len(lines) - (lines[-1] == "") > most:
        raise InputError(f"is over the limit of {most:,} rows; check that it is the right file.")
    votes = Counter(_separator(line) for line in lines if re.search(r"\d", line) and line[0] != "#")
    # Titles vote too, so a tie goes to what comes last.
    separator = max(reversed(votes), key=votes.__getitem__, default=" ")
    if header:
        separator = next(_header_separators(lines, header), ",")
    rows = []
    for number, line in enumerate(lines, 1):
        spaced = " ".join(line.split()) if separator == " " else line
        try:
            cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            raise InputError(
                f"cannot be split into columns at line {number}; check that line."
            ) from None
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if any(cell.strip(",;") for cell in cells):
            rows.append(Row(number, line, cells, separator == " "))
    return rows


def _header_separators(lines: list[str], header: Collection[str]) -> Iterator[str]:
    for line, separator in itertools.product(lines, ",;\t|"):
        if {cell.strip(' "').lower() for cell in line.split(separator)}.issuperset(header):
            yield separator


def _separator(line: str) -> str:
    line = re.sub(r'"[^"]*"', "", line).strip()
    for separator in ";\t|":
        if line.count(separator) >= 2 or all(
            map(_NUMBER.fullmatch, line.partition(separator)[::2])
        ):
            return separator
    # In "1,5 2,5 3,5" the commas are decimal.
    decimal = line.count(",") <= 3 and _SPACED_NUMBERS.search(line)
    return "," if "," in line and not decimal else " "


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text stays text in a spreadsheet. None and NaN leave a cell empty."""

    def cell(value: object) -> str:
        if value is None or value != value:
            return ""
        if isinstance(value, float):
            return f"{value:z.7g}"
        return as_text(value) if isinstance(value, str) else str(value)

    table = [list(map(cell, row)) for row in [header, *rows]]
    # With the byte-order mark, Excel reads names as UTF-8.
    encoding = "utf-8" if all(text.isascii() for row in table for text in row) else "utf-8-sig"
    with path.open("w", newline="", encoding=encoding, errors="replace") as file:
        csv.writer(file).writerows(table)
