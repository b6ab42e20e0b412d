"""Landmarks from a file or an array, always as LPS millimetres."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from adagradreg.core.errors import InputError
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.text import read_text
from adagradreg.files.markups_json import format_markups, parse_markups
from adagradreg.files.point_table import format_fcsv, parse_table
from adagradreg.files.table import write_csv

LandmarksLike = Landmarks | str | os.PathLike[str] | ArrayLike

_FARTHEST_MM = 1e7


def read_landmarks(path: str | os.PathLike[str]) -> Landmarks:
    """Read a `.mrk.json` file, a `.fcsv` file, or rows of `x y z`."""
    path = Path(path)
    text, suffix = read_text(path), path.suffix.lower()
    try:
        return _checked(
            parse_markups(text) if suffix == ".json" else parse_table(text, suffix == ".fcsv")
        )
    except InputError as error:
        raise InputError(f"The landmark file '{path}' {error}") from None


def as_landmarks(source: LandmarksLike, role: str) -> Landmarks:
    if isinstance(source, Landmarks):
        return source
    if isinstance(source, str | os.PathLike):
        return read_landmarks(source)
    try:
        points_lps = np.array(source, dtype=np.float64, ndmin=2)
        if points_lps.shape[1:] == (3,):
            return _checked(Landmarks(points_lps, ("",) * len(points_lps)))
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The {role} landmarks are not a list of points; pass a path, or rows of x, y, z."
    )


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
        np.savetxt(path, points_lps, fmt="%.4f")
    else:
        raise InputError(
            f"'{path.name}' cannot hold these points; end the name in .mrk.json, .fcsv or .csv."
        )


def _checked(landmarks: Landmarks) -> Landmarks:
    if not landmarks.names:
        raise InputError("holds no points; check that it is the right file.")
    if (np.abs(landmarks.points_lps) > _FARTHEST_MM).any():
        raise InputError("has a point that is kilometres away; check its numbers.")
    return landmarks
