"""The pyramids of the two papers. Their presets hold the rest of each recipe."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array
from adagradreg.registration.schedule import Level

# The voxel of the POPI scans in AboArab et al. (2021), along S, P, L.
_POPI_VOXEL_MM = np.array([2, 0.976, 0.976])
_POPI_KNOT_VOXELS = 9
_PATIENCE = 10


@dataclass(frozen=True)
class Paper:
    base_mm: Array | float
    levels: list[Level]
    window: tuple[float, float]
    in_half_extents: bool = False
    """Its steps and weights are for coordinates in which the image spans -1 to 1."""


def paper(recipe: str, fixed: sitk.Image, moving: sitk.Image) -> Paper | None:
    if recipe != "auto" and min(fixed.GetSize()) == 1:
        raise InputError(f"The recipe {recipe} is for volumes; use the preset general for slices.")
    if recipe == "aboarab2021":
        voxel_mm = float(np.cbrt(_POPI_VOXEL_MM.prod()))
        aspect = tuple((_POPI_VOXEL_MM / voxel_mm).tolist())
        levels = [
            Level(
                shrink * voxel_mm,
                _POPI_KNOT_VOXELS * shrink * voxel_mm,
                iterations,
                aspect=aspect,
                patience=_PATIENCE,
            )
            for shrink, iterations in [(8, 300), (4, 200), (2, 100), (1, 50)]
        ]
        return Paper(_POPI_VOXEL_MM, levels, _joint_range(fixed, moving), in_half_extents=True)
    if recipe == "qiao2014":
        # Smoothed, but never shrunk. These knots give the paper's parameter counts on its scans.
        voxel_mm = float(np.cbrt(np.prod(fixed.GetSpacing())))
        levels = [
            Level(voxel_mm, knot_mm, 500, blur_mm=blur_mm)
            for knot_mm, blur_mm in [(40, 2), (20, 1), (10, 0.5)]
        ]
        return Paper(0, levels, _joint_range(fixed, moving))
    return None


def _joint_range(*images: sitk.Image) -> tuple[float, float]:
    ends = []
    for image in images:
        voxels = sitk.GetArrayViewFromImage(image)
        finite = voxels[np.isfinite(voxels)] if voxels.dtype.kind == "f" else voxels
        ends += [float(finite.min()), float(finite.max())]
    return min(ends), max(ends)
