"""The tables of a sequence, the same in files and in Slicer."""

from collections.abc import Sequence

import numpy as np

from adagradreg.core.geometry import Array
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import STATUSES, Verdict

PHASE_COLUMNS = (
    "phase",
    "verdict",
    "before_mean_mm",
    "after_mean_mm",
    "after_sd_mm",
    "after_max_mm",
)


def phase_figures(tres: Sequence[Tre | None]) -> Array:
    """Return the numbers of the `PHASE_COLUMNS`, a row a phase."""
    return np.array(
        [
            [t.before.mean, t.after.mean, t.after.sd, t.after.max] if t else [np.nan] * 4
            for t in tres
        ]
    )


def amplitudes_mm(trajectories: Array) -> Array:
    """From (landmarks, phases, 3) to each one's widest span, then its range along each axis."""
    spans = [
        np.linalg.norm(trajectories - at[:, None], axis=2).max(axis=1)
        for at in trajectories.transpose(1, 0, 2)
    ]
    return np.column_stack([np.max(spans, axis=0), np.ptp(trajectories, axis=1)])


def worst_status(verdicts: Sequence[Verdict]) -> str:
    return max((verdict.status for verdict in verdicts), key=STATUSES.index)
