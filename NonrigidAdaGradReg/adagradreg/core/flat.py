"""Between 2D images and transforms and the engine's 3D ones, in which they lie at z = 0."""

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Grid
from adagradreg.core.parcels import Spline
from adagradreg.core.transforms import (
    ZERO_RINGS,
    compose,
    is_own_shape,
    linear_of,
    parts_of,
)


def lifted_grid(image: sitk.Image, thickness_mm: float, count: int = 1) -> Grid:
    direction = np.eye(3)
    direction[:2, :2] = np.reshape(image.GetDirection(), (2, 2))
    return Grid(
        (*image.GetSize(), count),
        (*image.GetSpacing(), thickness_mm),
        (*image.GetOrigin(), thickness_mm * (1 - count) / 2),
        tuple(direction.ravel().tolist()),
    )


def lifted_image(image: sitk.Image) -> sitk.Image:
    return lifted_grid(image, min(image.GetSpacing())).place(sitk.JoinSeries([image]))


def flattened_image(image: sitk.Image) -> sitk.Image:
    plane: sitk.Image = image[:, :, 0]
    for key in image.GetMetaDataKeys():
        plane.SetMetaData(key, image.GetMetaData(key))
    return plane


def lifted(transform: sitk.Transform, fixed: Grid) -> sitk.Transform:
    """Return a transform that does the same in every plane near the image's."""
    thickness_mm = float(np.multiply(fixed.size, fixed.spacing).max())
    if not is_own_shape(transform):
        placement = (
            fixed.origin[:2],
            fixed.spacing[:2],
            np.reshape(fixed.direction, (3, 3))[:2, :2].ravel(),
        )
        field = sitk.TransformToDisplacementField(
            transform, sitk.sitkVectorFloat64, fixed.size[:2], *placement
        )
        vectors = np.pad(sitk.GetArrayViewFromImage(field), [(0, 0), (0, 0), (0, 1)])
        image = sitk.GetImageFromArray(np.stack([vectors] * 2), isVector=True)
        return sitk.DisplacementFieldTransform(lifted_grid(field, thickness_mm, 2).place(image))
    linear, *curved = parts_of(transform)
    linear_lps, spline = np.eye(4), None
    linear_lps[np.ix_([0, 1], [0, 1, 3])] = linear_of(linear)
    if curved:
        images = curved[0].GetCoefficientImages()
        profile = np.pad(np.ones(4), ZERO_RINGS)
        planes = np.stack(
            [*map(sitk.GetArrayFromImage, images), np.zeros(images[0].GetSize()[::-1])]
        )
        knots = lifted_grid(images[0], thickness_mm, len(profile))
        spline = Spline(knots, planes[:, None] * profile[:, None, None])
    return compose(linear_lps, spline)


def flattened(transform: sitk.Transform) -> sitk.Transform:
    """Return what a chain of linear parts and splines does at z = 0."""
    parts = list(map(_flattened_part, parts_of(transform)))
    return parts[0] if len(parts) == 1 else sitk.CompositeTransform(parts)


def _flattened_part(part: sitk.Transform) -> sitk.Transform:
    if part.IsLinear():
        matrix = linear_of(part)
        return sitk.AffineTransform(matrix[:2, :2].ravel().tolist(), matrix[:2, 3].tolist())
    images = part.GetCoefficientImages()[:2]
    position = images[0].TransformPhysicalPointToContinuousIndex((0, 0, 0))[2]
    distance = np.abs(np.arange(images[0].GetDepth()) - position)
    weights = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
    planes = [
        sitk.GetImageFromArray(np.tensordot(weights, sitk.GetArrayViewFromImage(i), 1))
        for i in images
    ]
    for plane in planes:
        plane.CopyInformation(images[0][:, :, 0])
    return sitk.BSplineTransform(planes, 3)
