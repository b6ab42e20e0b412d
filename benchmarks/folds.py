"""The Jacobian determinant of a saved transform, by scipy, apart from the engine's own code."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
from scipy.interpolate import BSpline

from adagradreg.core.geometry import Array
from adagradreg.core.transforms import decompose

# Across a single slice, knots are as far apart as the image is wide.
_MOST_PER_INTERVAL = 16


def determinants(transform: sitk.Transform, step_mm: float) -> Iterator[Array]:
    """Yield planes of determinants, every `step_mm` over all the space that the spline moves."""
    linear_lps, spline = decompose(transform)
    scale = np.linalg.det(linear_lps)
    if spline is None:
        yield np.array([scale])
        return
    spacings = spline.knots.spacing[::-1]
    to_own_axes = np.linalg.inv(spline.knots.axes_lps)
    coefficients = np.tensordot(to_own_axes, spline.coefficients_lps, 1)
    values, slopes = [], []
    for count, spacing in zip(coefficients.shape[1:], spacings, strict=True):
        basis = BSpline(np.arange(-2.0, count + 2), np.eye(count), 3)
        positions = np.arange(1, count - 2, max(step_mm / spacing, 1 / _MOST_PER_INTERVAL))
        values.append(basis(positions))
        slopes.append(basis(positions, 1) / spacing)
    for value_z, slope_z in zip(values[0], slopes[0], strict=True):
        plane, rising = (np.tensordot(row, coefficients, (0, 1)) for row in (value_z, slope_z))
        columns = [
            values[1] @ rising @ values[2].T,
            slopes[1] @ plane @ values[2].T,
            values[1] @ plane @ slopes[2].T,
        ]
        for axis, column in enumerate(columns):
            column[axis] += 1
        yield scale * (columns[0] * np.cross(columns[1], columns[2], axis=0)).sum(axis=0)


def count_folds(transform: sitk.Transform, step_mm: float) -> int:
    return sum(int((plane <= 0).sum()) for plane in determinants(transform, step_mm))
