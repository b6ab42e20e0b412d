"""Points as rows of text: plain numbers, tables with a header, `.fcsv`, elastix and ImageJ.

Messages continue "The landmark file ...".
"""

import csv
import io
import math
import re
from dataclasses import dataclass

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.landmarks import Landmarks
from adagradreg.files.point_list import PointList
from adagradreg.files.table import Row, as_text, split_rows

_AXES = {
    ("l", "p", "s"): "lps",
    ("r", "a", "s"): "ras",
    ("x", "y", "z"): None,
    ("i", "j", "k"): "index",
    ("x", "y", "slice"): None,
    ("x", "y"): None,
}
_NAME_COLUMNS = ("label", "name", "landmark", "point", "id")
_SUMMARY_NAMES = ("total", "sum", "mean", "average", "sd")
_FCSV_SPACES = {"0": "ras", "RAS": "ras", "1": "lps", "LPS": "lps"}
# Slicer writes these two past the columns that its header names.
_FCSV_LABEL, _FCSV_STATUS, _FCSV_DEFINED = 11, 14, "2"
_FCSV_HEADER = (
    "# Markups fiducial file version = 5.10\n# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
_INDICES = re.compile(r"\b(voxels?|pixels?|px|indices)\b", re.I)
_OTHER_UNITS = re.compile(r"\b(cm|[uµμ]m)\b|[(\[]m[)\]]", re.I)
_ELASTIX = {"point": "lps", "index": "index0"}


@dataclass(frozen=True)
class _Layout:
    axes: tuple[int, ...]
    name: int | None = None
    defined: int | None = None
    space: str | None = None
    width: int | None = None
    """The exact number of cells, where no header says which of them to take."""
    is_imagej: bool = False


def parse_table(text: str, is_fcsv: bool) -> PointList:
    rows = split_rows(text)
    first = next((n for n, row in enumerate(rows) if _is_data(row)), len(rows))
    above = rows[:first]
    body = [row for row in rows[first:] if not row.is_comment]
    if not body:
        raise InputError("holds no rows of x, y and z; check that it is the right file.")
    is_fcsv = is_fcsv or any("fiducial file version" in row.text.lower() for row in above)
    headers = (_header(row, len(body[0].cells)) for row in reversed(above))
    layout = next(filter(None, headers), None) or _unnamed(body[0], is_fcsv)
    for row in above:
        if not is_fcsv and _OTHER_UNITS.search(row.text):
            raise InputError(
                f"is not in millimetres, by line {row.line}; convert it to LPS millimetres."
            )
    points = np.array([_point(row, layout, is_fcsv) for row in body])
    names = tuple("" if layout.name is None else row.cell(layout.name) for row in body)
    if names[-1].lower() in _SUMMARY_NAMES:
        raise InputError(f"ends with a summary, '{names[-1]}', in line {body[-1].line}; delete it.")
    if layout.is_imagej:
        # It counts pixels from 0, and slices from 1.
        return PointList(
            points - [0, 0, 1][: points.shape[1]], names, "ImageJ's table", None, "index0"
        )
    if len(above) >= 2 and (word := above[-2].cell(0).lower()) in _ELASTIX and above[-1].number(0):
        if above[-1].number(0) != len(body):
            raise InputError(
                f"announces {above[-1].cell(0)[:30]} points but has {len(body)}; check it."
            )
        return PointList(points, names, f"elastix's {word} list", _ELASTIX[word])
    space = layout.space or _stated_space(above, is_fcsv)
    return PointList(points, names, "Slicer's fcsv" if is_fcsv else "a table", space)


def format_fcsv(landmarks: Landmarks) -> str:
    text = io.StringIO()
    text.write(_FCSV_HEADER)
    for number, (name, point) in enumerate(
        zip(landmarks.names, landmarks.points_lps, strict=True), 1
    ):
        status = _FCSV_DEFINED if np.isfinite(point).all() else 0
        row = [
            number,
            *np.nan_to_num(point).tolist(),
            0,
            0,
            0,
            1,
            1,
            1,
            0,
            as_text(name),
            "",
            "",
            status,
            0,
        ]
        csv.writer(text, lineterminator="\n").writerow(row)
    return text.getvalue()


def _is_data(row: Row) -> bool:
    """Tell points, damaged ones too, from titles, which hold few numbers and many words."""
    numbers = sum(row.number(i) is not None for i in range(len(row.cells)))
    return (
        not row.is_comment and numbers >= 2 and (not row.by_spaces or 2 * numbers >= len(row.cells))
    )


def _header(row: Row, columns: int) -> _Layout | None:
    names = [
        re.sub(r"^\W*(columns\s*=)?\s*|[\s_(\[]+(mm|px|pixels?|voxels?)\W*$", "", cell.lower())
        for cell in row.cells
    ]
    if row.by_spaces:
        names = [name for name in names if name not in ("", "mm", "mm)", "mm]")]
    for axes, space in _AXES.items():
        if all(axis in names for axis in axes):
            if any(names.count(axis) > 1 for axis in axes):
                raise InputError(
                    f"names a coordinate twice in line {row.line}; keep one point a row."
                )
            name = next((names.index(n) for n in _NAME_COLUMNS if n in names), None)
            defined = names.index("defined") if "defined" in names else None
            # Its first column, of row numbers, has no name.
            is_imagej = "slice" in axes or (
                len(axes) == 2 and len(list(filter(None, names))) < columns
            )
            if is_imagej:
                name = None  # Its labels name the image.
            return _Layout(tuple(map(names.index, axes)), name, defined, space, None, is_imagej)
    return None


def _unnamed(row: Row, is_fcsv: bool) -> _Layout:
    if is_fcsv and len(row.cells) > 3:
        return _Layout((1, 2, 3), _FCSV_LABEL if len(row.cells) > _FCSV_LABEL else 0)
    if len(row.cells) in (3, 4) and row.number(0) is None:
        return _Layout(tuple(range(1, len(row.cells))), 0, width=len(row.cells))
    return _Layout((0, 1), width=2) if len(row.cells) == 2 else _Layout((0, 1, 2), width=3)


def _stated_space(above: list[Row], is_fcsv: bool) -> str | None:
    text = "\n".join(row.text for row in above).upper()
    if stated := re.search(r"COORDINATE ?SYSTEM\s*[=:]\s*(\w+)", text):
        if stated[1] not in _FCSV_SPACES:
            raise InputError(f"has the coordinate system '{stated[1]}'; use LPS or RAS.")
        return _FCSV_SPACES[stated[1]]
    if is_fcsv:
        return "ras"
    if _INDICES.search(text) or "INDEX" in (row.text.strip().upper() for row in above):
        return "index"
    named = set(re.findall(r"\b(?:RAS|LPS)\b", text))
    if len(named) > 1:
        raise InputError("names both RAS and LPS; head its columns r, a, s or l, p, s.")
    return named.pop().lower() if named else None


def _point(row: Row, layout: _Layout, is_fcsv: bool) -> list[float]:
    if layout.width not in (None, len(row.cells)):
        raise InputError(
            f"has {len(row.cells)} values in line {row.line}; "
            "write x y z on each line, or add a header that names these columns."
        )
    unplaced = is_fcsv and row.cell(_FCSV_STATUS) not in ("", _FCSV_DEFINED)
    if unplaced or (layout.defined is not None and row.cell(layout.defined) == "0"):
        return [math.nan] * len(layout.axes)
    point = []
    for column in layout.axes:
        number = row.number(column)
        if number is None:
            raise InputError(
                f"has '{row.cell(column)[:30]}' for a coordinate in line {row.line}; "
                "write a number there."
            )
        point.append(number)
    return point
