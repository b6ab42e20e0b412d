"""Images and transforms as plain arrays, which Slicer's process can hold without SimpleITK."""

from dataclasses import dataclass
from typing import NamedTuple

from adagradreg.core.geometry import Array, Grid


@dataclass(frozen=True)
class Voxels:
    array: Array
    """A fourth axis holds each voxel's components."""
    grid: Grid


@dataclass(frozen=True)
class Layer:
    """Structures that do not overlap."""

    labels: Voxels
    names: dict[int, str] | None
    """The values to take, with their names; None for all, named by their values."""


@dataclass(frozen=True)
class Spline:
    knots: Grid
    coefficients_lps: Array
    """Shaped (3, *knots.size[::-1])."""


class Motion(NamedTuple):
    """The mapping `linear(x + spline(x))`."""

    linear_lps: Array
    spline: Spline | None
