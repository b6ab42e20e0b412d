"""Any SimpleITK transform in the shape of our own, so that one code path serves them all."""

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid, fitted_motion, transformed
from adagradreg.core.parcels import Spline
from adagradreg.numerics import spline
from adagradreg.numerics.device import as_array, as_tensor
from adagradreg.numerics.lattice import Lattice
from adagradreg.registration.extension import extended
from adagradreg.registration.scan import Scan
from adagradreg.registration.stages import Alignment


def adopted(
    transform: sitk.Transform, fixed: Scan, moving_frame_to_lps: Array, knot_mm: float, like: Tensor
) -> Alignment:
    """Return a transform as the alignment to start from."""
    if not _runs_along(transform, fixed.grid):
        transform = resampled(transform, fixed.grid, knot_mm)
    linear_lps, found = transforms.decompose(transform)
    pose = np.linalg.inv(moving_frame_to_lps) @ linear_lps @ fixed.frame_to_lps
    if found is None:
        return Alignment(pose)
    coefficients, knots = fixed.spline_in_frame(found)
    cut = knots.slices(fixed.lattice.box.grown(2 * knots.spacing_mm))
    return Alignment(pose, knots.part(cut), coefficients[(slice(None), *cut)].to(like))


def in_own_shape(transform: sitk.Transform, fixed: Grid, knot_mm: float) -> sitk.Transform:
    return transform if transforms.is_own_shape(transform) else resampled(transform, fixed, knot_mm)


def _runs_along(transform: sitk.Transform, fixed: Grid) -> bool:
    if not transforms.is_own_shape(transform):
        return False
    found = transforms.decompose(transform)[1]
    return found is None or np.allclose(found.knots.direction, fixed.direction, atol=1e-6)


@torch.inference_mode()
def resampled(transform: sitk.Transform, fixed: Grid, knot_mm: float) -> sitk.Transform:
    """Return the spline through a transform's values at knots about `knot_mm` apart."""
    # Many transforms end abruptly at the image's outer voxels, so nothing beyond is looked at.
    voxels = Lattice.of(fixed)
    is_thin = np.array(voxels.shape) == 1
    inner = voxels.box.grown(np.where(is_thin, -0.25, -0.51) * voxels.spacing_mm)
    intervals = np.maximum(np.round(inner.extent_mm / knot_mm), 1)
    samples = Lattice.centred(inner.centre_mm, inner.extent_mm / intervals, intervals + 1)
    grid = samples.as_grid(fixed.frame_to_lps)
    field = sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat64, grid.size, grid.origin, grid.spacing, grid.direction
    )
    points_lps = grid.points_lps()
    mapped_lps = points_lps + sitk.GetArrayViewFromImage(field).reshape(-1, 3)
    if not np.isfinite(mapped_lps).all():
        raise InputError("The transform holds invalid numbers; use another.")
    linear_lps = fitted_motion(points_lps, mapped_lps, "affine")
    shifts = (transformed(np.linalg.inv(linear_lps), mapped_lps) - points_lps).T
    # Mirrored through the outer samples, the field goes on with the slope that it has there.
    shifts = np.pad(
        shifts.reshape(3, *samples.shape), [(0, 0), *[(1, 1)] * 3], "reflect", reflect_type="odd"
    )
    spacing_mm = np.where(is_thin, inner.extent_mm.max(), samples.spacing_mm)
    knots = Lattice.centred(inner.centre_mm, spacing_mm, intervals + 3)
    coefficients, knots = extended(spline.interpolating(as_tensor(shifts)), knots, voxels.box)
    found = Spline(knots.as_grid(fixed.frame_to_lps), as_array(coefficients))
    return transforms.compose(linear_lps, found)
