"""Target registration error: how far each mapped fixed landmark lies from its moving partner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from adagradreg.core.geometry import Array
from adagradreg.core.landmarks import Pairs

_SAME_POINT_MM = 1.0


@dataclass(frozen=True, eq=False)
class Errors:
    """Distances in millimetres, one a pair."""

    distances: Array
    mean: float
    sd: float
    median: float
    p95: float
    max: float

    @classmethod
    def of(cls, offsets: Array) -> Self:
        distances = np.linalg.norm(offsets, axis=1)
        sd = float(distances.std(ddof=1)) if len(distances) > 1 else 0.0
        return cls(
            distances,
            float(distances.mean()),
            sd,
            *np.percentile(distances, [50, 95, 100]).tolist(),
        )

    def statistics(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name != "distances"}


@dataclass(frozen=True, eq=False)
class Tre:
    pairs: Pairs
    residuals_lps: Array
    """From each moving landmark to where the transform puts its fixed partner."""
    before: Errors
    after: Errors
    independent: Array
    """False for each pair that also guided the registration, and so proves nothing."""

    @classmethod
    def of(cls, pairs: Pairs, mapped_lps: Array, guides: Pairs | None = None) -> Self:
        residuals = mapped_lps - pairs.moving_lps
        independent = np.ones(len(residuals), bool)
        if guides is not None:
            for side in ("fixed_lps", "moving_lps"):
                points = getattr(pairs, side)
                for guide in getattr(guides, side):
                    independent &= np.linalg.norm(points - guide, axis=1) > _SAME_POINT_MM
        before = Errors.of(pairs.fixed_lps - pairs.moving_lps)
        return cls(pairs, residuals, before, Errors.of(residuals), independent)

    def notes(self, suspects: Sequence[str] = ()) -> list[str]:
        """Return for each pair what a reader must know about it, or nothing."""
        return [
            "suspect" if name in suspects else "" if independent else "not independent"
            for name, independent in zip(self.pairs.names, self.independent, strict=True)
        ]

    def __repr__(self) -> str:
        guided = np.count_nonzero(~self.independent)
        return (
            f"{self.before.mean:.2f} mm before, {self.after.mean:.2f} mm after "
            f"(mean of {len(self.pairs.names)} pairs, matched by {self.pairs.paired_by}"
            f"{f'; {guided} of them guided, so not independent' if guided else ''})"
        )
