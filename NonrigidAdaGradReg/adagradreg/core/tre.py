"""Target registration error: how far each mapped fixed landmark lies from its moving partner."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adagradreg.core.geometry import Array
from adagradreg.core.landmarks import Pairs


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

    @classmethod
    def of(cls, pairs: Pairs, mapped_lps: Array) -> Self:
        residuals = mapped_lps - pairs.moving_lps
        return cls(
            pairs, residuals, Errors.of(pairs.fixed_lps - pairs.moving_lps), Errors.of(residuals)
        )

    def __repr__(self) -> str:
        return (
            f"{self.before.mean:.2f} mm before, {self.after.mean:.2f} mm after "
            f"(mean of {len(self.pairs.names)} pairs, matched by {self.pairs.paired_by})"
        )
