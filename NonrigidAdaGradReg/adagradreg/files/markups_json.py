"""Slicer's `.mrk.json`. Messages continue "The landmark file ..."."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.structures import Structure
from adagradreg.files.point_list import PointList
from adagradreg.files.units import mm_per

# Slicer tells a markups file by this name. Nothing is fetched from it.
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
_SIGNS = {"LPS": np.ones(3), "RAS": LPS_RAS_SIGNS}


def parse_markups(text: str) -> PointList:
    with _reading():
        lists = [markup for markup in json.loads(text)["markups"] if markup.get("controlPoints")]
        if len(lists) > 1:
            raise InputError(
                f"holds {len(lists)} lists of points; save the one you want by itself."
            )
        if not lists:
            raise InputError("holds no points; check that it is the right file.")
        points = lists[0]["controlPoints"]
        positions = np.array([_position(point) for point in points]) * _to_lps_mm(lists[0])
        names = tuple(str(point.get("label") or "") for point in points)
        if lists[0].get("coordinateSystem", "").strip().upper() == "RAS":
            return PointList(positions * LPS_RAS_SIGNS, names, "Slicer markups", "ras")
        return PointList(positions, names, "Slicer markups", "lps")


def parse_box(text: str) -> Structure:
    with _reading():
        boxes = [markup for markup in json.loads(text)["markups"] if markup["type"] == "ROI"]
        if len(boxes) != 1:
            raise InputError(f"holds {len(boxes)} ROI boxes; save one ROI by itself.")
        box, scale = boxes[0], _to_lps_mm(boxes[0])
        if box.get("insideOut"):
            raise InputError("is an inside-out ROI; make a segment of it.")
        centre = np.array(box["center"], float).reshape(3) * scale
        sides = np.reshape(box["orientation"], (3, 3)) * box["size"] * scale[:, None]
        if not (np.isfinite([*centre, *sides.ravel()]).all() and abs(np.linalg.det(sides)) > 0):
            raise InputError("is a box without volume; draw it again.")
        return Structure.box("box", centre, sides)


def with_points(text: str, points_lps: Array) -> str:
    """Return the document that `parse_markups` has read, with its points at new places."""
    document = json.loads(text)
    markup = next(markup for markup in document["markups"] if markup.get("controlPoints"))
    if markup.get("type") in ("ROI", "Plane"):
        raise InputError("is a box or a plane, which cannot bend; make a segment or points of it.")
    for point, position in zip(
        markup["controlPoints"], points_lps / _to_lps_mm(markup), strict=True
    ):
        if np.isfinite(position).all():
            point["position"] = position.tolist()
    # Lengths and angles would be those from before.
    markup.pop("measurements", None)
    return json.dumps(document, indent=1)


def format_markups(landmarks: Landmarks) -> str:
    points = [
        {"label": name, "position": position.tolist()}
        if np.isfinite(position).all()
        else {"label": name, "positionStatus": "undefined"}
        for name, position in zip(landmarks.names, landmarks.points_lps, strict=True)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(
            f"is not valid JSON at line {error.lineno}; save it again from Slicer."
        ) from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            "is not laid out as Slicer's markups are; save it again from Slicer."
        ) from None


def _to_lps_mm(markup: dict[str, Any]) -> Array:
    """Return what each coordinate must be multiplied by."""
    space = markup.get("coordinateSystem", "LPS").strip().upper()
    if space not in _SIGNS:
        raise InputError(f"has the coordinate system '{space}'; use LPS or RAS.")
    # A unit is a name, or a coded entry that starts with one.
    unit = markup.get("coordinateUnits", "mm")
    unit = (unit if isinstance(unit, str) else unit[0]).strip().lower()
    if (mm := mm_per(unit)) is None:
        raise InputError(f"has the unit '{unit}'; use mm, um, cm or m.")
    return np.asarray(_SIGNS[space] * mm)


def _position(point: dict[str, Any]) -> tuple[float, float, float]:
    if (
        point.get("positionStatus", "defined").strip().lower() != "defined"
        or "position" not in point
    ):
        return math.nan, math.nan, math.nan
    x, y, z = point["position"]
    return float(x), float(y), float(z)
