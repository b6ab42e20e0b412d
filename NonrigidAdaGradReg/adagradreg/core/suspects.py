"""Landmark pairs that look swapped or misplaced. They are pointed out, and still counted."""

from dataclasses import dataclass

import numpy as np

from adagradreg.core.tre import Tre

# In tolerances. Experts' own landmarks are often one off, and seldom three.
_FAR, _FITS = 3, 2
_OVER_MEDIAN = 4
_MOST_LOOKED_AT = 200


@dataclass(frozen=True)
class Suspect:
    index: int
    partner: int | None
    """The pair whose moving point fits this one's fixed point, if there is one."""


def find_suspects(tre: Tre, tolerance_mm: float) -> list[Suspect]:
    """Return the pairs that are far off, worst first, unless the others are as bad."""
    errors, moving_lps = tre.after.distances, tre.pairs.moving_lps
    mapped_lps = moving_lps + tre.residuals_lps
    typical_mm = np.sort(errors)[(len(errors) - 1) // 2]
    far = [int(i) for i in np.argsort(-errors) if errors[i] > _FITS * tolerance_mm]
    suspects = []
    for index in far[:_MOST_LOOKED_AT]:
        distances = np.linalg.norm(moving_lps[far] - mapped_lps[index], axis=1)
        nearest = int(distances.argmin())
        # Among many landmarks one is near by chance, but it would not be far off itself.
        if distances[nearest] < min(_FITS * tolerance_mm, errors[index] / _FAR):
            suspects.append(Suspect(index, far[nearest]))
        elif errors[index] > max(_FAR * tolerance_mm, _OVER_MEDIAN * typical_mm):
            suspects.append(Suspect(index, None))
    return suspects
