"""Two volumes on one grid, made into one."""

import numpy as np

from adagradreg.core.geometry import Array
from adagradreg.core.intensities import Intensities, grey
from adagradreg.core.parcels import Voxels
from adagradreg.core.settings import DEFAULTS

_SQUARES_ACROSS = 8


def matched(warped: Array, moving: Array, fixed: Array) -> tuple[Array, tuple[float, float]]:
    """Return the warped values on the fixed image's scale, and that image's useful range."""
    (low, high), (other_low, other_high) = (
        Intensities.of(voxels).window(DEFAULTS["window_low"], DEFAULTS["window_high"])
        for voxels in (fixed, moving)
    )
    scale = (high - low) / (other_high - other_low or 1)
    return (grey(warped).astype(np.float32) - other_low) * scale + low, (low, high)


def checkered(fixed: Voxels, other: Array) -> Array:
    spacing_mm = np.array(fixed.grid.spacing[::-1])
    side_mm = (spacing_mm * other.shape).max() / _SQUARES_ACROSS
    axes = zip(other.shape, spacing_mm, strict=True)
    z, y, x = np.ix_(*((np.arange(count) * mm // side_mm).astype(np.int8) for count, mm in axes))
    return np.where((z + y + x) & 1, other, grey(fixed.array).astype(other.dtype))
