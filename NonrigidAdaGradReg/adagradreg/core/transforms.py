"""Between arrays and the SimpleITK transform `linear(x + spline(x))`."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array, Grid, affine


@dataclass(frozen=True)
class Spline:
    knots: Grid
    coefficients_lps: Array
    """Shaped (3, *knots.size[::-1])."""


def compose(linear_lps: Array, spline: Spline | None) -> sitk.Transform:
    linear = sitk.AffineTransform(linear_lps[:3, :3].ravel().tolist(), linear_lps[:3, 3].tolist())
    if spline is None:
        return linear
    images = [
        spline.knots.place(sitk.GetImageFromArray(component.astype(np.float64)))
        for component in spline.coefficients_lps
    ]
    # ITK applies the last transform of a composite first.
    return sitk.CompositeTransform([linear, sitk.BSplineTransform(images, 3)])


def decompose(transform: sitk.Transform) -> tuple[Array, Spline | None]:
    """Undo `compose`."""
    linear, spline = transform.Downcast(), None
    if isinstance(linear, sitk.CompositeTransform):
        # The images borrow the B-spline's memory, so it must outlive them.
        bspline = linear.GetNthTransform(1).Downcast()
        images = bspline.GetCoefficientImages()
        spline = Spline(
            Grid.of(images[0]), np.stack([sitk.GetArrayViewFromImage(i) for i in images])
        )
        linear = linear.GetNthTransform(0).Downcast()
    return affine(np.reshape(linear.GetMatrix(), (3, 3)), linear.TransformPoint((0, 0, 0))), spline


def map_points(transform: sitk.Transform, points_lps: Array) -> Array:
    return np.array([transform.TransformPoint(p) for p in points_lps.tolist()]).reshape(-1, 3)
