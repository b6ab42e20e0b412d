"""Between arrays and the SimpleITK transform `linear(x + spline(x))`."""

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array, Grid
from adagradreg.core.parcels import Motion, Spline

ZERO_RINGS = 3
"""Outer rings of zero coefficients, with which ITK and Slicer agree outside a spline too."""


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
    return [whole.GetNthTransform(n).Downcast() for n in range(whole.GetNumberOfTransforms())]


def linear_of(transform: sitk.Transform) -> Array:
    """Return a linear transform's matrix, with its offset as the last column."""
    axes = np.eye(transform.GetDimension())
    zero = (0 * axes[0]).tolist()
    columns = [transform.TransformVector(axis, zero) for axis in axes.tolist()]
    return np.transpose([*columns, transform.TransformPoint(zero)])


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
