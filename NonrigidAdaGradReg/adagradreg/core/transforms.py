"""Between arrays and the SimpleITK transform `linear(x + spline(x))`."""

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array, Grid, affine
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


def can_decompose(transform: sitk.Transform) -> bool:
    """Tell whether a transform is linear, or has the shape that `compose` gives."""
    if transform.IsLinear():
        return True
    whole = transform.Downcast()
    if not isinstance(whole, sitk.CompositeTransform) or whole.GetNumberOfTransforms() != 2:
        return False
    linear, curved = (whole.GetNthTransform(n).Downcast() for n in range(2))
    if not (
        linear.IsLinear() and isinstance(curved, sitk.BSplineTransform) and curved.GetOrder() == 3
    ):
        return False
    rim = np.stack([sitk.GetArrayFromImage(image) for image in curved.GetCoefficientImages()])
    rim[(slice(None), *(slice(ZERO_RINGS, -ZERO_RINGS),) * 3)] = 0
    return not rim.any()


def decompose(transform: sitk.Transform) -> Motion:
    """Undo `compose`."""
    linear, spline = transform.Downcast(), None
    if not linear.IsLinear():
        # The images borrow the B-spline's memory, so it must outlive them.
        curved = linear.GetNthTransform(1).Downcast()
        images = curved.GetCoefficientImages()
        spline = Spline(
            Grid.of(images[0]), np.stack([sitk.GetArrayViewFromImage(i) for i in images])
        )
        linear = linear.GetNthTransform(0)
    columns = [linear.TransformVector(axis, (0, 0, 0)) for axis in np.eye(3).tolist()]
    return Motion(affine(np.transpose(columns), linear.TransformPoint((0, 0, 0))), spline)


def map_points(transform: sitk.Transform, points_lps: Array) -> Array:
    return np.array([transform.TransformPoint(p) for p in points_lps.tolist()]).reshape(-1, 3)
