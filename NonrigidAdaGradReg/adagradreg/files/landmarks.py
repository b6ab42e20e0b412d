"""Landmarks from a file or an array, always as LPS millimetres."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from adagradreg.core.errors import InputError
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.text import read_text
from adagradreg.files.markups_json import parse_markups
from adagradreg.files.point_table import parse_table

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


def _checked(landmarks: Landmarks) -> Landmarks:
    if not landmarks.names:
        raise InputError("holds no points; check that it is the right file.")
    if (np.abs(landmarks.points_lps) > _FARTHEST_MM).any():
        raise InputError("has a point that is kilometres away; check its numbers.")
    return landmarks
