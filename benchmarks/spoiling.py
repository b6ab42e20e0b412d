"""Results and scans with known faults, for judging the verdict."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array, Grid, transformed
from cases import LandmarkCase

_FIELD_MM = 4


def shifted(transform: sitk.Transform, shift_mm: tuple[float, ...]) -> sitk.Transform:
    return _then(sitk.TranslationTransform(3, shift_mm), transform)


def bumped(
    transform: sitk.Transform, place_lps: Array, shift_lps: Array, sigma_mm: float
) -> sitk.Transform:
    """Return the transform with a Gaussian error around a point of the fixed image."""
    count = 2 * round(4 * sigma_mm / _FIELD_MM) + 1
    origin = tuple(place_lps - _FIELD_MM * (count // 2))
    grid = Grid((count,) * 3, (_FIELD_MM,) * 3, origin, tuple(np.eye(3).ravel()))
    weights = np.exp(-np.square(grid.points_lps() - place_lps).sum(axis=1) / (2 * sigma_mm**2))
    vectors = np.outer(weights, shift_lps).reshape(count, count, count, 3)
    field = grid.place(sitk.GetImageFromArray(vectors, isVector=True))
    return _then(sitk.DisplacementFieldTransform(field), transform)


def _then(first: sitk.Transform, second: sitk.Transform) -> sitk.Transform:
    return sitk.CompositeTransform([second, first])


def ball(image: sitk.Image, centre_lps: Array, radius_mm: float) -> sitk.Image:
    """Return a label map on the image's grid."""
    grid = Grid.of(image)
    inside = np.linalg.norm(grid.points_lps() - centre_lps, axis=1) <= radius_mm
    return grid.place(sitk.GetImageFromArray(inside.reshape(grid.size[::-1]).view(np.uint8)))


def with_lesion(image: sitk.Image, centre_lps: Array, radius_mm: float, value: int) -> sitk.Image:
    return sitk.Mask(image, sitk.Not(ball(image, centre_lps, radius_mm)), value)


def left_against_right(case: LandmarkCase) -> LandmarkCase:
    middle = (case.fixed_lps[:, 0].min() + case.fixed_lps[:, 0].max()) / 2
    place = np.array([middle, *case.fixed_lps[0, 1:]])
    column = round(transformed(np.linalg.inv(Grid.of(case.fixed).array_index_to_lps), place)[2])
    return replace(case, fixed=case.fixed[:column], moving=case.moving[column:])
