"""What the lines above a table of points say: its columns, its unit and its coordinate system.

A header is understood in full, or refused. Messages continue "The landmark file ...".
"""

import re
from dataclasses import dataclass

from adagradreg.core.errors import InputError
from adagradreg.files.table import Row
from adagradreg.files.units import mm_per

_AXES = {
    ("l", "p", "s"): "lps",
    ("r", "a", "s"): "ras",
    ("x", "y", "z"): None,
    ("i", "j", "k"): "index",
    ("x", "y", "slice"): None,
    ("x", "y"): None,
}
_LETTERS = {axis for axes in _AXES for axis in axes}
_NAME_COLUMNS = ("label", "name", "landmark", "point", "id")
_INDEX_WORDS = {"voxel", "voxels", "vox", "pixel", "pixels", "pix", "px", "indices", "ijk"}
# Alone or in a title, these may be about the rows.
_INDEX_SUFFIXES = {"index", "idx"}
_SILENT_WORDS = {
    *("pos", "position", "coord", "coords", "coordinate", "coordinates", "in", "world"),
    *("physical", "point", "landmark", "fixed", "moving"),
}
_DIRECTION_WORDS = _LETTERS | {
    *("lr", "rl", "ap", "pa", "si", "is", "cc", "hf", "fh", "left", "right", "anterior"),
    *("posterior", "superior", "inferior", "sagittal", "coronal", "axial", "sag", "cor", "tra"),
    *("lat", "lateral", "long", "lng", "vert", "vrt", "row", "col", "column", "axis", "dim"),
}
# Columns whose cells say what the coordinates are.
_STATING_WORDS = {"unit", "units", "space", "system", "coordsys", "coordinatesystem"}


@dataclass(frozen=True)
class Layout:
    axes: tuple[int, ...]
    name: int | None = None
    defined: int | None = None
    space: str | None = None
    width: int | None = None
    """The exact number of cells, where no header says which of them to take."""
    is_imagej: bool = False
    header: Row | None = None
    stating: tuple[int, ...] = ()


def layout_of(above: list[Row], body: list[Row]) -> Layout | None:
    """Return None if there is no header."""
    width = len(body[0].cells)
    if layout := next(filter(None, (_header(row, width) for row in reversed(above))), None):
        return layout
    for row in above:
        columns = _columns(row)
        directions = sum(bool(_DIRECTION_WORDS & {*words}) for words in columns)
        is_plain = row is above[-1] and not (row.is_comment or row.by_spaces) and all(columns)
        if abs(len(columns) - width) <= 1 and (
            directions > 1 or (is_plain and len(columns) == width)
        ):
            raise _not_understood(row)
    return None


def space_in(above: list[Row], body: list[Row], layout: Layout) -> str | None:
    """Return `lps`, `ras` or `index`, if the header, a title or a column says which."""
    named, said = set(), set()
    for row in above:
        if row is layout.header:
            continue
        words = _words(row.text)
        is_units = len(set(words)) == 1
        for word in words:
            # In a title, M may be male, and NM nuclear medicine.
            is_marked = is_units or re.search(r"[(\[]n?m[)\]]|\bin n?m\b", row.text, re.I)
            if word not in ("m", "nm") or is_marked:
                _check_unit(word, row)
        codes = re.findall(r"(?<![A-Za-z])(?:[LR][AP][SI]|(?i:ras|lps))(?![A-Za-z])", row.text)
        named |= {code.lower() for code in codes}
        if _INDEX_WORDS & {*words} or (is_units and words[0] in _INDEX_SUFFIXES):
            named.add("index")
    for row in body if layout.stating else ():
        words = [word for column in layout.stating for word in _words(row.cell(column))]
        if (meanings := _meanings(words, row)) is None:
            raise _not_understood(layout.header or row)
        said |= meanings
    said |= {layout.space} if layout.space else set()
    spaces = said or ({"index"} if "index" in named else named)
    if len(spaces) > 1:
        raise InputError(
            f"names both {' and '.join(sorted(map(str.upper, spaces)))}; "
            "head its columns r, a, s or l, p, s."
        )
    if unknown := spaces - {"lps", "ras", "index"}:
        raise InputError(f"has the coordinate system '{unknown.pop().upper()}'; use LPS or RAS.")
    return spaces.pop() if spaces else None


def _words(text: str) -> list[str]:
    """Split `x_ras`, `X (mm)`, `posX` and `Xmm` alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[xyzXYZ])(?=[mc]m\b)", " ", text)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def _columns(row: Row) -> list[list[str]]:
    """Return the words of each heading."""
    cells = [re.sub(r"^\W*columns\s*=", "", cell, flags=re.I) for cell in row.cells]
    if not row.by_spaces:
        return list(map(_words, cells))
    columns: list[list[str]] = []
    for cell, words in zip(cells, map(_words, cells), strict=True):
        if columns and (cell[:1] in "([" or words == ["mm"]):
            columns[-1] += words
        elif words:
            columns.append(words)
    return columns


def _header(row: Row, width: int) -> Layout | None:
    columns = _columns(row)
    names = ["".join(words) for words in columns]
    letters = [next((word for word in words if word in _LETTERS), "") for words in columns]
    for axes, space in _AXES.items():
        if not all(axis in letters for axis in axes):
            continue
        found = [_axis_column(axis, columns, row) for axis in axes]
        if None in found:
            continue
        numbers = tuple(column[0] for column in found if column)
        spaces = {space for column in found if column for space in column[1]}
        spaces |= {space} if space else set()
        if len(spaces) > 1 or (axes[-1] in ("y", "slice") and "z" in letters):
            raise _not_understood(row)
        # Its first column, of row numbers, has no name. Its labels name the image.
        is_imagej = "slice" in axes or (len(axes) == 2 and len(list(filter(None, names))) < width)
        if is_imagej and spaces - {"index"}:
            raise _not_understood(row)
        name = next((names.index(n) for n in _NAME_COLUMNS if n in names and not is_imagej), None)
        defined = names.index("defined") if "defined" in names else None
        stating = (n for n, words in enumerate(columns) if _STATING_WORDS & {*words[-1:]})
        stated = spaces.pop() if spaces else None
        return Layout(numbers, name, defined, stated, None, is_imagej, row, tuple(stating))
    return None


def _axis_column(axis: str, columns: list[list[str]], row: Row) -> tuple[int, set[str]] | None:
    """Return the column that holds an axis, and the spaces that its heading names."""
    found = []
    for number, words in enumerate(columns):
        rest = [word for word in words if word != axis]
        if len(rest) == len(words) - 1 and (meanings := _meanings(rest, row)) is not None:
            found.append((number, meanings))
    if len(found) > 1:
        raise InputError(
            f"names a coordinate twice in the header in line {row.line}; keep one point a row."
        )
    return found[0] if found else None


def _meanings(words: list[str], row: Row) -> set[str] | None:
    """Return the spaces that these words name, or None if one of them is unknown."""
    meanings = set()
    for word in words:
        _check_unit(word, row)
        if word in _INDEX_WORDS | _INDEX_SUFFIXES:
            meanings.add("index")
        elif word in ("lps", "ras"):
            meanings.add(word)
        elif word not in _SILENT_WORDS and mm_per(word) is None:
            return None
    return meanings


def _check_unit(word: str, row: Row) -> None:
    if mm_per(word) not in (None, 1):
        raise InputError(
            f"is not in millimetres, by line {row.line}; convert its columns to LPS millimetres."
        )


def _not_understood(row: Row) -> InputError:
    return InputError(
        f"has a header in line {row.line} that is not understood; name the columns l, p, s or "
        "r, a, s for millimetres, or i, j, k for voxel indices. If it is a title, delete it."
    )
