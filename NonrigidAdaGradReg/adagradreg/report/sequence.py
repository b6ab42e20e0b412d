"""The plots of a sequence."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from adagradreg.core.comparison import COLOURS
from adagradreg.core.geometry import Array
from adagradreg.report.comparison import new_figure

_MOST_DRAWN, _MOST_TICKS = 300, 12


def draw_phases(path: Path, names: Sequence[str], figures: Array, shifts_lps: Array) -> None:
    """Draw the TRE of each phase, and each landmark's shift from its place in the reference."""
    figure, at = new_figure(9, 6.4), np.arange(len(names))
    errors, *motions = figure.subplots(2, 2).flat
    errors.plot(at, figures[:, 0], "o--", color=COLOURS[-1], label="before, mean")
    errors.errorbar(
        at, figures[:, 1], figures[:, 2], fmt="o-", capsize=3, label="after, mean and SD"
    )
    errors.set(title="TRE per phase", ylabel="mm", ylim=(0, None))
    errors.legend()
    for panel, side, shifts in zip(
        motions, ("left", "posterior", "superior"), shifts_lps.T, strict=True
    ):
        panel.plot(at, shifts[:, :_MOST_DRAWN], color=COLOURS[0], alpha=0.35, linewidth=1)
        panel.set(title=f"Each landmark's shift to {side}", ylabel="mm")
        panel.sharey(motions[0])
    motions[0].set_ylim(shifts_lps.min() - 0.5, shifts_lps.max() + 0.5)
    every = -(-len(names) // _MOST_TICKS)
    for panel in (errors, *motions):
        panel.set_xticks(at[::every], names[::every], parse_math=False)
        panel.set_xlabel("Phase")
    figure.savefig(path, dpi=100)
