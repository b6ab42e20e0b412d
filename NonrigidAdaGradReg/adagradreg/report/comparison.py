"""The plots of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from adagradreg.core.comparison import COLOURS, Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def draw_convergence(path: Path, runs: Sequence[Run]) -> None:
    """Draw the first case, a panel for each level, since each level has its own loss."""
    first = [run for run in runs if run.case == 1]
    count = max(1, *(len(run.levels) for run in first))
    columns = min(count, 4 if count == 4 else 3)
    rows = -(-count // columns)
    figure = new_figure(3.3 * columns + 1.3, 2.8 * rows + 0.4)
    figure.suptitle("Convergence, case 1")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for index, run in enumerate(first):
        for number, (panel, level) in enumerate(zip(panels, run.levels, strict=False), 1):
            label = run.method if number == 1 else None
            iterations = np.arange(1, len(level.losses) + 1)
            panel.plot(iterations, level.losses, color=COLOURS[index % len(COLOURS)], label=label)
            panel.set(
                title=f"Level {number}: {level.voxel_mm:.2g} mm", xlabel="Iteration", ylabel="Loss"
            )
    if any(run.levels for run in first):
        figure.legend(loc="outside right center")
    figure.savefig(path, dpi=100)


def draw_tre(path: Path, runs: Sequence[Run]) -> None:
    """Draw each method's errors over all landmarks, beside those before."""
    errors = {
        "before": list({run.case: run.tre.before.distances for run in runs if run.tre}.values())
    }
    for run in runs:
        if run.tre:
            errors.setdefault(run.method, []).append(run.tre.after.distances)
    figure = new_figure(2 + 0.9 * len(errors), 4.2)
    panel = figure.subplots()
    panel.boxplot(
        [np.concatenate(parts) for parts in errors.values()],
        showmeans=True,
        flierprops={"marker": "."},
    )
    panel.set_xticks(range(1, len(errors) + 1), list(errors))
    panel.set_yscale("symlog", linthresh=1)
    panel.set_yticks([0, 0.5, 1, 2, 5, 10, 20])
    panel.yaxis.set_major_formatter("{x:g}")
    panel.set(title="All landmarks; triangles are means", ylabel="TRE (mm)", ylim=(0, None))
    figure.savefig(path, dpi=100)
