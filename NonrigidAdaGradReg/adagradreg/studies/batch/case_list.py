"""Reading the list of cases, and finding each row's problem before any work starts."""

import difflib
import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import adagradreg
from adagradreg.core import presets
from adagradreg.core.errors import InputError
from adagradreg.core.names import KINDS, SIDES, SOURCES
from adagradreg.core.settings import DEFAULTS, from_text
from adagradreg.core.text import quoted, read_text
from adagradreg.files.choices import split_choice
from adagradreg.files.source_files import paths_among
from adagradreg.files.table import Row, split_rows
from adagradreg.studies.summary_records import OVERVIEW, SUMMARY

MAX_CASES = 100_000
OUTDATED = "_outdated"
_REQUIRED = ("id", *SIDES)
_CARRIED = {
    f"carry_{kind}".removesuffix("_auto") + "_to_moving" * (to == "moving"): (to, kind)
    for to in SIDES
    for kind in KINDS
}
_COLUMNS = (*_REQUIRED, *SOURCES, *_CARRIED, "fixed_series", "moving_series", *DEFAULTS)
# What any of Linux, macOS and Windows would take for a path, or change.
_UNSAFE_ID = re.compile(
    r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I
)
_MOST_ID_BYTES = 120


@dataclass(frozen=True)
class Case:
    id: str
    folder: Path | None = None
    """None if the id cannot be a folder's name."""
    sources: dict[str, Any] = field(default_factory=dict)
    """The two images and the optional inputs: a path, or a path and a choice in it."""
    carried: tuple[tuple[Path, str, str], ...] = ()
    """Each file, the side that it goes to, and its kind."""
    settings: dict[str, Any] = field(default_factory=dict)
    problem: str = ""
    protected: tuple[Path, ...] = ()
    """What any row of the list names within this case's folder, or among those set aside."""
    version: str = field(default_factory=lambda: adagradreg.__version__)


def read_cases(path: Path, output: Path, settings: dict[str, Any]) -> tuple[list[Case], list[str]]:
    """Return the cases, and the names of the columns that are the user's own."""
    text = read_text(path)
    try:
        rows = split_rows(text, _REQUIRED, MAX_CASES + 100)
        first = next((n for n, row in enumerate(rows) if set(_REQUIRED) <= set(_names(row))), None)
        if first is None:
            raise InputError("has no header with id, fixed and moving; add those columns.")
        names = _names(rows[first])
        _check_header(names)
        body = [row for row in rows[first + 1 :] if not (row.is_comment and len(row.cells) < 3)]
        if not body:
            raise InputError("has no cases; add a row for each below the header.")
    except InputError as error:
        raise InputError(f"The list {quoted(path)} {error}") from None
    cases, taken = [], dict.fromkeys((SUMMARY, OVERVIEW, OUTDATED), 0)
    base = path.absolute().parent
    protected = _named_within(output, [path, *_paths_in(body, names, base)])
    for row in body:
        name, folder = row.cell(names.index("id")), None
        try:
            folder = output / _claim(name, row.line, taken)
            case = Case(name, folder, *_parts(row, names, base, settings))
        except InputError as error:
            # An id goes into the summaries, and a cell that has slipped there may be a path.
            is_path = folder is None and re.search(r"\w[/\\]", name) and _existing(base, name)
            case = Case("" if is_path else name, folder, problem=f"Line {row.line}: {error}")
        within = (*protected.get(name.casefold(), ()), *protected.get(OUTDATED, ()))
        cases.append(replace(case, protected=within))
    return cases, [name for name in names if name and name not in _COLUMNS]


def _paths_in(rows: list[Row], names: list[str], base: Path) -> set[Path]:
    """Return every path that is named, also in a row with a problem."""
    columns = [n for n, name in enumerate(names) if name in (*SIDES, *SOURCES, *_CARRIED)]
    cells = {row.cell(column) for row in rows for column in columns}
    texts = {part.strip() for cell in cells for part in (cell, *re.split(r"[|;]", cell))} - {""}
    paths = set(paths_among(_existing(base, text) for text in texts))
    starts = {row.cell(names.index("initial")) for row in rows} if "initial" in names else set()
    return paths.union(*(paths_among([], _existing(base, text)) for text in starts - {""}))


def _named_within(output: Path, paths: list[Path]) -> dict[str, list[Path]]:
    """Sort the paths that lie in the output by the folder that they lie in."""
    found, output = defaultdict(list), output.resolve()
    for path in map(Path.resolve, paths):
        if output in path.parents:
            found[path.relative_to(output).parts[0].casefold()].append(path)
    return found


def _names(row: Row) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in row.cells]


def _check_header(names: list[str]) -> None:
    for name in filter(None, names):
        if names.count(name) > 1 and name in _COLUMNS and name not in _CARRIED:
            raise InputError(f"has the column '{name}' twice; keep one.")
        if name not in _COLUMNS and (close := difflib.get_close_matches(name, _COLUMNS, 1, 0.8)):
            raise InputError(f"has the column '{name}'; spell it '{close[0]}', or less like that.")


def _claim(name: str, line: int, taken: dict[str, int]) -> str:
    if not name or _UNSAFE_ID.search(name) or len(name.encode(errors="replace")) > _MOST_ID_BYTES:
        raise InputError("The id cannot be a folder's name; use letters, digits, - and _.")
    # Some file systems tell neither letter cases nor forms of accents apart.
    other = taken.setdefault(unicodedata.normalize("NFC", name).casefold(), line)
    if other != line:
        raise InputError(f"The id is taken{f' by line {other}' if other else ''}; use another.")
    return name


def _parts(
    row: Row, names: list[str], base: Path, shared: dict[str, Any]
) -> tuple[dict[str, Any], tuple[tuple[Path, str, str], ...], dict[str, Any]]:
    if len(row.cells) > len(names):
        raise InputError(
            "The row has more cells than the header; quote a cell that holds a separator."
        )
    cells = {name: row.cell(column) for column, name in enumerate(names) if row.cell(column)}
    for side in SIDES:
        if side not in cells:
            raise InputError(f"The {side} image is missing; fill in its column.")
    sources: dict[str, Any] = {
        name: _source(base, cells[name], name) for name in (*SIDES, *SOURCES) if name in cells
    }
    for side in SIDES:
        if series := cells.get(f"{side}_series"):
            sources[side] = sources[side], series
    for noun in ("landmarks", "guides"):
        if (f"fixed_{noun}" in sources) != (f"moving_{noun}" in sources):
            raise InputError(f"Only one image has {noun}; give both lists, or neither.")
    carried = tuple(
        (_source(base, part.strip(), name), *_CARRIED[name])
        for column, name in enumerate(names)
        if name in _CARRIED
        for part in re.split(r"[|;]", row.cell(column))
        if part.strip()
    )
    if len({(path.name.casefold(), to) for path, to, _ in carried}) < len(carried):
        raise InputError("Two files to carry have one name; rename one.")
    settings = shared | {
        name: _value(name, row, column, base)
        for column, name in enumerate(names)
        if name in DEFAULTS and row.cell(column)
    }
    presets.resolve(**settings)
    return sources, carried, settings


def _existing(base: Path, text: str) -> Path | None:
    # A list that was made on Windows.
    paths = base / os.path.expanduser(text), base / text.replace("\\", "/")
    return next((path for path in paths if os.path.exists(split_choice(path)[0])), None)


def _source(base: Path, text: str, name: str) -> Path:
    if (path := _existing(base, text)) is None:
        role = name.replace("_", " ")
        raise InputError(f"The {role} file {quoted(text)} does not exist; check the path.")
    return path


def _value(name: str, row: Row, column: int, base: Path) -> Any:
    text = row.cell(column)
    if name == "preset" and text.lower() not in presets.BUNDLED:
        return str(_source(base, text, name))
    return from_text(name, text)
