"""Two images in complementary colours, which turn grey where they agree."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core.intensities import Intensities
from adagradreg.core.settings import DEFAULTS
from adagradreg.core.tre import Tre

# Title, array axis that is cut, and the sides that point up and right.
_PLANES = (("Axial", 0, "A", "L"), ("Coronal", 1, "S", "L"), ("Sagittal", 2, "S", "P"))


def draw_before_after(
    path: Path, fixed: sitk.Image, moving: sitk.Image, warped: sitk.Image, tre: Tre
) -> None:
    """Draw three planes through a landmark with typical motion."""
    from matplotlib.figure import Figure

    intensities = Intensities.of(sitk.GetArrayViewFromImage(moving))
    unmoved = sitk.Resample(moving, fixed, defaultPixelValue=intensities.background)
    fixed = sitk.DICOMOrient(fixed, "LPS")
    target_lps = tre.pairs.fixed_lps[np.abs(tre.before.distances - tre.before.mean).argmin()]
    centre = fixed.TransformPhysicalPointToIndex(target_lps.tolist())[::-1]
    extent_mm = np.multiply(fixed.GetSize(), fixed.GetSpacing())[::-1]
    own = _brightness(fixed, Intensities.of(sitk.GetArrayViewFromImage(fixed)))

    figure = Figure(figsize=(11, 7), layout="constrained")
    figure.suptitle("Fixed image in magenta, moving image in green: grey where they agree")
    sides_mm = [np.delete(extent_mm, axis) for _, axis, _, _ in _PLANES]
    panels = figure.subplots(2, 3, width_ratios=[width / height for height, width in sides_mm])
    for row, (when, image, errors) in zip(
        panels, [("Before", unmoved, tre.before), ("After", warped, tre.after)], strict=True
    ):
        other = _brightness(sitk.DICOMOrient(image, "LPS"), intensities)
        row[0].set_ylabel(f"{when}: mean TRE {errors.mean:.2f} mm", fontsize=12)
        for panel, (title, axis, up, right), (height, width) in zip(
            row, _PLANES, sides_mm, strict=True
        ):
            colours = np.dstack(
                [v.take(centre[axis], axis, mode="clip") for v in (own, other, own)]
            )
            panel.imshow(
                colours, origin="lower" if up == "S" else "upper", extent=(0, width, 0, height)
            )
            panel.set(title=title, xticks=[], yticks=[])
            for letter, place in [(up, (0.5, 0.96)), (right, (0.97, 0.5))]:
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


def _brightness(image: sitk.Image, intensities: Intensities) -> np.ndarray:
    window = intensities.window(DEFAULTS["window_low"], DEFAULTS["window_high"])
    return np.asarray(np.interp(sitk.GetArrayViewFromImage(image), window, (0, 1)))
