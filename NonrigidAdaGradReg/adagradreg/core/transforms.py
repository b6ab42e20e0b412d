"""Between arrays and the SimpleITK transform `linear(x + spline(x))`."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array, Grid, affine, nearest_rotation, transformed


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


@dataclass(frozen=True)
class LinearMotion:
    """The linear stage in a reader's terms, from fixed to moving."""

    kind: str
    """`rigid` or `affine`."""
    shift_lps_mm: tuple[float, ...]
    """How far the centre of the fixed image moves."""
    angles_lps_degrees: tuple[float, ...]
    """Turns about the L, P and S axes, applied in that order."""
    scales: tuple[float, ...]
    """Stretch along the L, P and S axes."""

    @classmethod
    def of(cls, kind: str, linear_lps: Array, fixed: Grid) -> "LinearMotion":
        centre = transformed(fixed.array_index_to_lps, (np.array(fixed.size[::-1]) - 1) / 2)
        turn = nearest_rotation(linear_lps[:3, :3])
        angles = [
            np.arctan2(turn[2, 1], turn[2, 2]),
            np.arctan2(-turn[2, 0], np.hypot(turn[0, 0], turn[1, 0])),
            np.arctan2(turn[1, 0], turn[0, 0]),
        ]
        return cls(
            kind,
            tuple((transformed(linear_lps, centre) - centre).tolist()),
            tuple(np.degrees(angles).tolist()),
            tuple(np.linalg.norm(linear_lps[:3, :3], axis=0).tolist()),
        )
