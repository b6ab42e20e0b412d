"""Landmarks from a file or an array, always as LPS millimetres."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Grid
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.text import quoted, read_text
from adagradreg.files import models
from adagradreg.files.markups_json import format_markups, parse_markups
from adagradreg.files.point_list import PointList
from adagradreg.files.point_table import format_fcsv, parse_table
from adagradreg.files.table import write_csv

LandmarksLike = Landmarks | str | os.PathLike[str] | ArrayLike


def read_points(path: Path) -> PointList:
    suffix = path.suffix.lower()
    if suffix in (".vtk", ".vtp"):
        points_lps = models.points_of(models.read_model(path))
        return PointList(points_lps, ("",) * len(points_lps), "VTK points", "lps")
    text = read_text(path)
    with _naming(f"The landmark file {quoted(path)}"):
        return parse_markups(text) if suffix == ".json" else parse_table(text, suffix == ".fcsv")


def as_landmarks(
    source: LandmarksLike, role: str, grid: Grid | None = None, space: str = "auto"
) -> Landmarks:
    """`grid` is that of their image, and `space` the setting `landmark_space`."""
    if isinstance(source, Landmarks):
        return source
    if isinstance(source, str | os.PathLike):
        points = read_points(Path(source))
        with _naming(f"The landmark file {quoted(source)}"):
            return points.placed(grid, space)
    try:
        values = np.array(source, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape[1:] not in ((2,), (3,)):
        raise InputError(
            f"The {role} landmarks are not a list of points; pass a path, or rows of x, y, z."
        )
    with _naming(f"The {role} list"):
        landmarks = PointList(values, ("",) * len(values), "").placed(grid, space, is_strict=False)
    return replace(landmarks, reading="")


@contextmanager
def _naming(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject} {error}") from None


def write_landmarks(landmarks: Landmarks, path: Path) -> None:
    """Write LPS millimetres. Every format that `read_landmarks` takes says so, or assumes it."""
    suffix, points_lps = path.suffix.lower(), landmarks.points_lps
    placed = np.isfinite(points_lps).sum(axis=1) == 3
    if suffix == ".json":
        path.write_text(format_markups(landmarks), encoding="utf-8")
    elif suffix == ".csv":
        rows = zip(landmarks.names, np.nan_to_num(points_lps).tolist(), list(placed), strict=True)
        header = ["label", "l", "p", "s", "defined"]
        write_csv(path, header, ([name, *point, int(defined)] for name, point, defined in rows))
    elif suffix == ".fcsv":
        path.write_text(format_fcsv(landmarks), encoding="utf-8")
    elif suffix == ".txt" and placed.all():
        np.savetxt(path, points_lps, fmt="%.4f", header="LPS")
    else:
        raise InputError(
            f"{quoted(path.name)} cannot hold these points; "
            "end the name in .mrk.json, .fcsv or .csv."
        )
