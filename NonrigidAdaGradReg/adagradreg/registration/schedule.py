"""The levels of a run, derived from the images, so that a mouse registers like a person."""

from dataclasses import dataclass, replace

import numpy as np

from adagradreg.core.settings import Settings
from adagradreg.registration.scan import Scan


@dataclass(frozen=True)
class Level:
    voxel_mm: float
    knot_mm: float
    iterations: int
    delta_share: float = 1
    step: float | None = None
    weight: float | None = None
    """In place of the metric's own regularizer weight."""
    aspect: tuple[float, ...] | None = None
    """Stretches voxels and knots along each axis."""
    blur_mm: float | None = None
    """Smooth by this much, in place of shrinking."""
    patience: int | None = None
    """Stop after so many iterations without a new lowest loss, and go back to that one."""


def customised(levels: list[Level], settings: Settings) -> list[Level]:
    """Apply the per-level lists. They end at the finest level, and their first value repeats."""

    def value(values: tuple[float, ...], number: int) -> float | None:
        return values[max(0, len(values) - len(levels) + number)] if values else None

    return [
        replace(
            level,
            iterations=int(value(settings.iterations, number) or level.iterations),
            step=value(settings.steps, number),
            weight=value(settings.weights, number),
        )
        for number, level in enumerate(levels)
    ]


@dataclass(frozen=True)
class _Quality:
    voxel_budget: float
    spline: tuple[tuple[float, float, int], ...]
    """Voxel size and knot spacing, in base voxels, and iterations."""
    linear: tuple[float, ...]
    """Voxel sizes for a run that stops after the linear stage."""
    sharpening: float = 1
    """How far below the mean spacing the base voxel may go, towards that within a slice."""


_QUALITIES = {
    "fast": _Quality(3e6, ((6, 18, 15), (4, 12, 15), (2.8, 8, 10), (2, 5, 8)), (4, 2)),
    "standard": _Quality(
        3e6,
        ((6, 18, 30), (4, 12, 40), (2.8, 8, 25), (2, 6, 15), (1.4, 4.5, 8), (1, 3.5, 6)),
        (4, 2, 1.4),
    ),
    "fine": _Quality(
        12e6,
        (
            (8.5, 25, 30),
            (6, 18, 30),
            (4, 12, 40),
            (2.8, 8, 30),
            (2, 6, 30),
            (1.4, 4, 20),
            (1, 3, 15),
        ),
        (4, 2, 1),
        1.45,
    ),
}
_LINEAR_ITERATIONS = 20
# The start is close already.
_LINEAR_DELTA_SHARE = 0.6
_LINEAR_BEFORE_SPLINE = (2.8,), 12
_FLAT_FINENESS = 2
_COARSE_FROM = 2
_MAX_SIZE_RATIO = 2.5
_FEWEST_VOXELS_ACROSS = 6
_FEWEST_LINEAR_VOXELS_ACROSS = 28
_MOST_VOXELS_ACROSS_AT_TOP = 24


def base_voxel_mm(fixed: Scan, moving: Scan, quality: str) -> float:
    """Return the smallest voxel that the coarser of the scans, and the budget, allow."""
    spacings = [scan.lattice.spacing_mm[int(scan.is_flat) :] for scan in (fixed, moving)]
    means_mm = [float(np.sqrt(s.prod()) if len(s) == 2 else np.cbrt(s.prod())) for s in spacings]
    native_mm = max(
        max(means_mm) / _QUALITIES[quality].sharpening, *(float(s.min()) for s in spacings)
    )
    smaller_mm, larger_mm = sorted([fixed.body.side_mm, moving.body.side_mm])
    # Only the overlap is iterated on, but the larger scan must still fit in memory.
    side_mm = max(smaller_mm, larger_mm / _MAX_SIZE_RATIO)
    across = float(np.cbrt(_QUALITIES[quality].voxel_budget))
    return max(native_mm, side_mm / (across * (_FLAT_FINENESS if fixed.is_flat else 1)))


@dataclass(frozen=True)
class Schedule:
    base_mm: float
    side_mm: float
    """The size of the region that is registered."""
    quality: str
    standard_base_mm: float = 0
    """Contrasts are compared alike at every quality: finer, noise would pass for a second one."""

    def spline_levels(self) -> list[Level]:
        rows = _QUALITIES[self.quality].spline
        levels = [Level(voxel * self.base_mm, knot * self.base_mm, n) for voxel, knot, n in rows]
        while self.side_mm / (top := levels[0]).voxel_mm > _MOST_VOXELS_ACROSS_AT_TOP:
            levels.insert(0, Level(2 * top.voxel_mm, 2 * top.knot_mm, top.iterations))
        return self._large_enough(levels)

    def linear_levels(self, before_spline: bool) -> list[Level]:
        sizes, iterations = _QUALITIES[self.quality].linear, _LINEAR_ITERATIONS
        if before_spline:
            sizes, iterations = _LINEAR_BEFORE_SPLINE
        # However small the scan, the first level must have enough voxels to fix twelve numbers.
        largest_mm = max(self.side_mm / _FEWEST_LINEAR_VOXELS_ACROSS, self.base_mm)
        sizes_mm = dict.fromkeys(min(size * self.base_mm, largest_mm) for size in sizes)
        return [Level(mm, 0, iterations, _LINEAR_DELTA_SHARE) for mm in sizes_mm]

    def is_coarse(self, level: Level) -> bool:
        finest_mm = self.spline_levels()[-1].voxel_mm
        return level.voxel_mm >= _COARSE_FROM * self.base_mm and level.voxel_mm > finest_mm

    def probe_level(self) -> Level:
        """Return the level on which to compare contrasts."""
        return min(
            self.spline_levels(),
            key=lambda at: abs(at.voxel_mm - _COARSE_FROM * self.standard_base_mm),
        )

    def _large_enough(self, levels: list[Level]) -> list[Level]:
        largest_mm = max(self.side_mm / _FEWEST_VOXELS_ACROSS, levels[-1].voxel_mm)
        return [level for level in levels if level.voxel_mm <= largest_mm]
