"""The demo's picture: before and after, in three planes."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Grid
from adagradreg.core.tre import Tre
from adagradreg.report.comparison import new_figure
from adagradreg.report.planes import Brightness, overlaid, planes_through


def draw_before_after(
    path: Path, fixed: sitk.Image, moving: sitk.Image, transform: sitk.Transform, tre: Tre
) -> None:
    """Draw three planes through a landmark with typical motion."""
    target_lps = tre.pairs.fixed_lps[np.abs(tre.before.distances - tre.before.mean).argmin()]
    planes = planes_through(target_lps, Grid.of(fixed))
    own, other = Brightness(fixed), Brightness(moving)
    figure = new_figure(11, 7)
    figure.suptitle("Fixed image in magenta, moving image in green: grey where they agree")
    panels = figure.subplots(2, 3, width_ratios=[p.grid.size[0] / p.grid.size[1] for p in planes])
    rows = [("Before", None, tre.before), ("After", transform, tre.after)]
    for row, (when, through, errors) in zip(panels, rows, strict=True):
        row[0].set_ylabel(f"{when}: mean TRE {errors.mean:.2f} mm", fontsize=12)
        for panel, plane in zip(row, planes, strict=True):
            panel.imshow(overlaid(own.on(plane), other.on(plane, through)))
            panel.set(title=plane.title, xticks=[], yticks=[])
            for letter, place in [(plane.up, (0.5, 0.96)), (plane.right, (0.97, 0.5))]:
                panel.text(
                    *place,
                    letter,
                    color="white",
                    backgroundcolor="black",
                    ha="center",
                    va="center",
                    transform=panel.transAxes,
                )
    figure.savefig(path, dpi=100)
