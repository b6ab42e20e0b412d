"""Points as rows of text: plain numbers, tables with a header, `.fcsv`, elastix and ImageJ.

Messages continue "The landmark file ...".
"""

import csv
import io
import math
import re

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.text import quoted
from adagradreg.files.point_header import Layout, layout_of, space_in
from adagradreg.files.point_list import PointList
from adagradreg.files.table import Row, as_text, split_rows

_SUMMARY_NAMES = ("total", "sum", "mean", "average", "sd")
_FCSV_SPACES = {"0": "ras", "RAS": "ras", "1": "lps", "LPS": "lps"}
# Slicer writes these two past the columns that its header names.
_FCSV_LABEL, _FCSV_STATUS, _FCSV_DEFINED = 11, 14, "2"
_FCSV_HEADER = (
    "# Markups fiducial file version = 5.10\n# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
_ELASTIX = {"point": "lps", "index": "index0"}


def parse_table(text: str, is_fcsv: bool) -> PointList:
    rows = split_rows(text)
    first = next((n for n, row in enumerate(rows) if _is_data(row)), len(rows))
    above = rows[:first]
    body = [row for row in rows[first:] if not row.is_comment]
    if not body:
        raise InputError("holds no rows of x, y and z; check that it is the right file.")
    is_fcsv = is_fcsv or any("fiducial file version" in row.text.lower() for row in above)
    layout = layout_of(above, body) or _unnamed(body, is_fcsv)
    space = _stated_space(above, body, layout, is_fcsv)
    points = np.array([_point(row, layout, is_fcsv) for row in body])
    names = tuple("" if layout.name is None else row.cell(layout.name) for row in body)
    if names[-1].lower() in _SUMMARY_NAMES:
        raise InputError(f"ends with a summary, '{names[-1]}', in line {body[-1].line}; delete it.")
    if layout.is_imagej:
        return PointList(points, names, "ImageJ's table", None, is_imagej=True)
    if len(above) >= 2 and (word := above[-2].cell(0).lower()) in _ELASTIX and above[-1].number(0):
        if above[-1].number(0) != len(body):
            raise InputError(
                f"announces {above[-1].cell(0)[:30]} points but has {len(body)}; check it."
            )
        return PointList(points, names, f"elastix's {word} list", _ELASTIX[word])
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


def _unnamed(body: list[Row], is_fcsv: bool) -> Layout:
    row = body[0]
    if is_fcsv and len(row.cells) > 3:
        return Layout((1, 2, 3), _FCSV_LABEL if len(row.cells) > _FCSV_LABEL else 0)
    # Of three cells, one that is no number among others that are is a damaged x.
    has_names = row.number(0) is None and (
        len(row.cells) == 4 or all(other.number(0) is None for other in body)
    )
    if len(row.cells) in (3, 4) and has_names:
        return Layout(tuple(range(1, len(row.cells))), 0, width=len(row.cells))
    return Layout((0, 1), width=2) if len(row.cells) == 2 else Layout((0, 1, 2), width=3)


def _stated_space(above: list[Row], body: list[Row], layout: Layout, is_fcsv: bool) -> str | None:
    text = "\n".join(row.text for row in above).upper()
    # An fcsv's comments list its columns and its display, and state nothing else.
    space = layout.space if is_fcsv else space_in(above, body, layout)
    if layout.space is None and (stated := re.search(r"COORDINATE ?SYSTEM\s*[=:]\s*(\w+)", text)):
        if stated[1] not in _FCSV_SPACES:
            raise InputError(f"has the coordinate system '{stated[1]}'; use LPS or RAS.")
        return _FCSV_SPACES[stated[1]]
    return space or ("ras" if is_fcsv else None)


def _point(row: Row, layout: Layout, is_fcsv: bool) -> list[float]:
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
                f"has {quoted(row.cell(column)[:30])} for a coordinate in line {row.line}; "
                "write a number there."
            )
        point.append(number)
    return point
