"""Between arrays and the SimpleITK transform `linear(x + spline(x))`."""

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array, Grid, fitted_motion, transformed
from adagradreg.core.parcels import Motion, Spline

ZERO_RINGS = 3
"""Outer rings of zero coefficients, with which ITK and Slicer agree outside a spline too."""
_FIT_POINTS_ACROSS = 8
_MOST_ANATOMICAL_SCALE = 3


def compose(linear_lps: Array, spline: Spline | None) -> sitk.Transform:
    linear = sitk.AffineTransform(linear_lps[:3, :3].ravel().tolist(), linear_lps[:3, 3].tolist())
    # ITK applies the last transform of a composite first.
    return linear if spline is None else sitk.CompositeTransform([linear, bspline(spline)])


def bspline(spline: Spline) -> sitk.Transform:
    images = [
        spline.knots.place(sitk.GetImageFromArray(component.astype(np.float64)))
        for component in spline.coefficients_lps
    ]
    return sitk.BSplineTransform(images, 3)


def parts_of(transform: sitk.Transform) -> list[sitk.Transform]:
    """Return them in ITK's order, in which the last is applied first."""
    whole = transform.Downcast()
    if whole.IsLinear() or not isinstance(whole, sitk.CompositeTransform):
        return [whole]
    nested = map(whole.GetNthTransform, range(whole.GetNumberOfTransforms()))
    return [part for each in nested for part in parts_of(each)]


def linear_of(transform: sitk.Transform) -> Array:
    """Return a linear transform's matrix, with its offset as the last column."""
    axes = np.eye(transform.GetDimension())
    zero = (0 * axes[0]).tolist()
    columns = [transform.TransformVector(axis, zero) for axis in axes.tolist()]
    return np.transpose([*columns, transform.TransformPoint(zero)])


def fitted_linear(transform: sitk.Transform, grid: Grid) -> Array:
    """Return the 4 x 4 matrix that is nearest to a transform over a grid's voxels."""
    if transform.IsLinear():
        return np.vstack([linear_of(transform), [0, 0, 0, 1]])
    # Many transforms end abruptly at the outer voxels, so nothing beyond is looked at.
    shares = np.indices((_FIT_POINTS_ACROSS,) * 3).reshape(3, -1).T + 0.5
    index = shares / _FIT_POINTS_ACROSS * grid.size[::-1] - 0.5
    points_lps = transformed(grid.array_index_to_lps, index)
    return fitted_motion(points_lps, map_points(transform, points_lps), "affine")


def linear_part(transform: sitk.Transform, fixed: Grid) -> Array:
    return decompose(transform)[0] if is_own_shape(transform) else fitted_linear(transform, fixed)


def change_of_unit(transform: sitk.Transform | None, fixed: Grid) -> float:
    """Return by how much a transform scales, if that is more than anatomy would; else 1."""
    if transform is None:
        return 1
    axes = np.reshape(fixed.direction, (3, 3))[:, np.array(fixed.size) > 1]
    stretches = np.linalg.svd(linear_part(transform, fixed)[:3, :3] @ axes, compute_uv=False)
    scale = float(np.exp(np.log(stretches).mean()))
    return 1 if 1 / _MOST_ANATOMICAL_SCALE < scale < _MOST_ANATOMICAL_SCALE else scale


def is_own_shape(transform: sitk.Transform) -> bool:
    """Tell whether a transform is linear, or has the shape that `compose` gives."""
    linear, *curved = parts_of(transform)
    if not linear.IsLinear() or len(curved) != 1:
        return bool(linear.IsLinear() and not curved)
    if not (isinstance(curved[0], sitk.BSplineTransform) and curved[0].GetOrder() == 3):
        return False
    rim = np.stack([sitk.GetArrayFromImage(image) for image in curved[0].GetCoefficientImages()])
    rim[(slice(None), *(slice(ZERO_RINGS, -ZERO_RINGS),) * len(rim))] = 0
    return not rim.any()


def decompose(transform: sitk.Transform) -> Motion:
    """Undo `compose`."""
    (linear, *curved), spline = parts_of(transform), None
    if curved:
        # The images borrow the B-spline's memory, so it must outlive them.
        images = curved[0].GetCoefficientImages()
        spline = Spline(
            Grid.of(images[0]), np.stack([sitk.GetArrayViewFromImage(i) for i in images])
        )
    return Motion(np.vstack([linear_of(linear), [0, 0, 0, 1]]), spline)


def map_points(transform: sitk.Transform, points_lps: Array) -> Array:
    return np.array([transform.TransformPoint(p) for p in points_lps.tolist()]).reshape(
        points_lps.shape
    )


def determinants_at(transform: sitk.Transform, points_lps: Array, step_mm: float) -> Array:
    """Return the Jacobian determinant of any transform, by differences over this step."""
    columns = [
        map_points(transform, points_lps + half) - map_points(transform, points_lps - half)
        for half in np.eye(3) * step_mm / 2
    ]
    return np.asarray(np.linalg.det(np.stack(columns, axis=2) / step_mm))


def sampled_field(transform: sitk.Transform, grid: Grid) -> Array:
    """Return the displacement at each of a grid's voxels: (Z, Y, X, 3)."""
    placement = grid.origin, grid.spacing, grid.direction
    field = sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat64, grid.size, *placement
    )
    return np.asarray(sitk.GetArrayFromImage(field))
