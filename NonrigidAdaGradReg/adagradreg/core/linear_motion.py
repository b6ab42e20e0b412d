"""Shifts, angles and scales from a matrix."""

from dataclasses import dataclass

import numpy as np

from adagradreg.core.geometry import Array, Grid, nearest_rotation, transformed


@dataclass(frozen=True)
class LinearMotion:
    """The linear stage in a reader's terms, from fixed to moving."""

    kind: str
    """`rigid` or `affine`."""
    shift_lps_mm: tuple[float, ...]
    """How far the centre of the fixed image moves."""
    angles_lps_degrees: tuple[float, ...]
    """Turns about the L, P and S axes, applied in that order."""
    scales: tuple[float, ...]
    """Stretch along the L, P and S axes."""

    @classmethod
    def of(cls, linear_lps: Array, fixed: Grid) -> "LinearMotion":
        centre = transformed(fixed.array_index_to_lps, (np.array(fixed.size[::-1]) - 1) / 2)
        turn = nearest_rotation(linear_lps[:3, :3])
        angles = [
            np.arctan2(turn[2, 1], turn[2, 2]),
            np.arctan2(-turn[2, 0], np.hypot(turn[0, 0], turn[1, 0])),
            np.arctan2(turn[1, 0], turn[0, 0]),
        ]
        return cls(
            "rigid" if np.allclose(linear_lps[:3, :3], turn, atol=1e-4) else "affine",
            tuple((transformed(linear_lps, centre) - centre).tolist()),
            tuple(np.degrees(angles).tolist()),
            tuple(np.linalg.norm(linear_lps[:3, :3], axis=0).tolist()),
        )
