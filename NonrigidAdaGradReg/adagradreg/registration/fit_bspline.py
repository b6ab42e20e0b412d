"""Turning another program's transform into one of our own shape, to start from or to invert."""

import numpy as np
import SimpleITK as sitk
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.errors import RegistrationError
from adagradreg.core.geometry import Array, Grid, fitted_motion, transformed
from adagradreg.core.parcels import Motion, Spline
from adagradreg.numerics import spline
from adagradreg.numerics.device import as_array, as_tensor
from adagradreg.numerics.isolation import isolated
from adagradreg.numerics.lattice import Lattice
from adagradreg.registration.extension import extended
from adagradreg.registration.scan import Scan
from adagradreg.registration.stages import Alignment

_RESIDUAL_POINTS = 5000
_FIRST_KNOTS, _MOST_KNOTS = 100_000, 8_000_000
# This far beyond its domain, in knot intervals, a spline has hardly begun to fade.
_WITHIN_DOMAIN = 0.2


def as_alignment(
    transform: sitk.Transform, fixed: Scan, moving_frame_to_lps: Array, like: Tensor
) -> Alignment:
    """Return a transform that `runs_along` the fixed image as the alignment to start from."""
    linear_lps, found = transforms.decompose(transform)
    pose = np.linalg.inv(moving_frame_to_lps) @ linear_lps @ fixed.frame_to_lps
    if found is None:
        return Alignment(pose)
    coefficients, knots = fixed.spline_in_frame(found)
    cut = knots.slices(fixed.lattice.box.grown(2 * knots.spacing_mm))
    return Alignment(pose, knots.part(cut), coefficients[(slice(None), *cut)].to(like))


def runs_along(transform: sitk.Transform, fixed: Grid) -> bool:
    if not transforms.is_own_shape(transform):
        return False
    found = transforms.decompose(transform)[1]
    return found is None or np.allclose(found.knots.direction, fixed.direction, atol=1e-6)


@isolated()
def extend_bspline(motion: Motion, domain_lps: Array) -> sitk.Transform:
    """Return exactly what Slicer makes of a B-spline among these points of the fixed space.

    Beyond them it tapers gently. Slicer's own fade is so steep that it folds, and a point then has
    a second source, out where nothing moves.
    """
    given = transforms.compose(*motion)
    if motion.spline is None or transforms.is_own_shape(given):
        return given
    grid, index = motion.spline.knots, motion.spline.knots.array_indices(domain_lps)
    beyond = [1 - index.min(axis=0, initial=1), index.max(axis=0, initial=1) + 2 - grid.size[::-1]]
    added = np.clip(
        np.ceil(np.transpose(beyond) - _WITHIN_DOMAIN), 0, transforms.ZERO_RINGS
    ).astype(int)
    coefficients = as_tensor(np.pad(motion.spline.coefficients_lps, [(0, 0), *added]))
    spacing_mm = np.array(grid.spacing[::-1])
    knots = Lattice(-added[:, 0] * spacing_mm, spacing_mm, tuple(coefficients.shape[1:]))
    coefficients, knots = extended(coefficients, knots, knots.box)
    found = Spline(knots.as_grid(grid.frame_to_lps), as_array(coefficients))
    return transforms.compose(motion.linear_lps, found)


def fit_within(transform: sitk.Transform, fixed: Grid, most_mm: float) -> sitk.Transform:
    """Return the coarsest B-spline that is so close to a transform all over the fixed image."""
    extents_mm, knots = fixed.sides_mm[1], _FIRST_KNOTS
    while knots <= _MOST_KNOTS:
        knot_mm = float(extents_mm.prod() / knots) ** (1 / len(extents_mm))
        fitted, residual_mm = fit_bspline(transform, fixed, knot_mm)
        if residual_mm <= most_mm:
            return fitted
        knots *= 4
    raise RegistrationError(
        f"No B-spline comes within {residual_mm:.2g} mm of this transform, so it cannot be "
        "inverted here; register the other way round."
    )


@isolated()
def fit_bspline(
    transform: sitk.Transform, fixed: Grid, knot_mm: float
) -> tuple[sitk.Transform, float]:
    """Return the spline through a transform's values at knots about `knot_mm` apart, and the
    largest distance between the two at random points."""
    # Many transforms end abruptly at the image's outer voxels, so nothing beyond is looked at.
    voxels = Lattice.of(fixed)
    is_thin = np.array(voxels.shape) == 1
    inner = voxels.box.grown(np.where(is_thin, -0.25, -0.51) * voxels.spacing_mm)
    intervals = np.maximum(np.round(inner.extent_mm / knot_mm), 1)
    samples = Lattice.centred(inner.centre_mm, inner.extent_mm / intervals, intervals + 1)
    grid = samples.as_grid(fixed.frame_to_lps)
    points_lps = grid.points_lps()
    mapped_lps = points_lps + transforms.sampled_field(transform, grid).reshape(-1, 3)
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
    fitted = transforms.compose(linear_lps, found)
    probes = np.random.default_rng(0).uniform(inner.low_mm, inner.high_mm, (_RESIDUAL_POINTS, 3))
    own, given = (
        transforms.map_points(each, transformed(fixed.frame_to_lps, probes))
        for each in (fitted, transform)
    )
    return fitted, float(np.linalg.norm(own - given, axis=1).max())
