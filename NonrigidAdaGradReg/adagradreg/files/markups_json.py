"""Slicer's `.mrk.json`. Messages continue "The landmark file ..."."""

import json
import math
from typing import Any

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS
from adagradreg.core.landmarks import Landmarks

_SIGNS = {"LPS": 1.0, "RAS": LPS_RAS_SIGNS}
_MM_PER_UNIT = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1000.0}


def parse_markups(text: str) -> Landmarks:
    try:
        lists = [markup for markup in json.loads(text)["markups"] if markup.get("controlPoints")]
        if len(lists) > 1:
            raise InputError(
                f"holds {len(lists)} lists of points; save the one you want by itself."
            )
        return _read_list(lists[0]) if lists else Landmarks(np.empty((0, 3)), ())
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


def _read_list(markup: dict[str, Any]) -> Landmarks:
    space = markup.get("coordinateSystem", "LPS").strip().upper()
    if space not in _SIGNS:
        raise InputError(f"has the coordinate system '{space}'; use LPS or RAS.")
    # A unit is a name, or a coded entry that starts with one.
    unit = markup.get("coordinateUnits", "mm")
    unit = (unit if isinstance(unit, str) else unit[0]).strip().lower()
    if unit not in _MM_PER_UNIT:
        raise InputError(f"has the unit '{unit}'; use {', '.join(_MM_PER_UNIT)}.")
    points = markup["controlPoints"]
    positions = (
        np.array([_position(point) for point in points]) * _SIGNS[space] * _MM_PER_UNIT[unit]
    )
    return Landmarks(positions, tuple(str(point.get("label") or "") for point in points))


def _position(point: dict[str, Any]) -> tuple[float, float, float]:
    if (
        point.get("positionStatus", "defined").strip().lower() != "defined"
        or "position" not in point
    ):
        return math.nan, math.nan, math.nan
    x, y, z = point["position"]
    return float(x), float(y), float(z)
