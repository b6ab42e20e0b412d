"""Transforms that other programs made."""

import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.transforms import map_points
from adagradreg.files.images import as_image
from adagradreg.files.metadata import dimension_of

_ITK_SUFFIXES = (".h5", ".hdf5", ".tfm", ".txt", ".mat", ".xfm")


def as_transform(source: object, role: str, fixed: Grid) -> sitk.Transform:
    """Return a 3D transform, read from an ITK transform file or a displacement field if need be."""
    if isinstance(source, sitk.Transform):
        transform = source
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _ITK_SUFFIXES:
        transform = _read(Path(source), role)
    elif isinstance(source, sitk.Image | str | os.PathLike):
        field = as_image(source, role)
        field = flat.flattened_image(field) if dimension_of(field) == 2 else field
        if field.GetNumberOfComponentsPerPixel() != field.GetDimension():
            raise InputError(f"The {role} is an image, but no displacement field; check the path.")
        transform = sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))
    else:
        raise InputError(
            f"The {role} is a {type(source).__name__}; pass a SimpleITK transform or a path."
        )
    if transform.GetDimension() == 2 and fixed.size[2] == 1:
        return flat.lifted(transform, fixed)
    if transform.GetDimension() != 3:
        raise InputError(f"The {role} is not in 3D; use one between these volumes.")
    return transform


def check_plausible(transform: sitk.Transform, fixed: Grid, role: str) -> None:
    corners: Array = fixed.corners_lps()
    mapped = map_points(transform, corners)
    if np.isfinite(mapped).all():
        fit = np.linalg.lstsq(corners - corners.mean(axis=0), mapped - mapped.mean(axis=0), None)
        if np.linalg.det(fit[0]) > 1e-6:
            return
    raise InputError(
        f"The {role} mirrors or flattens the image, or holds invalid numbers; use another."
    )


def _read(path: Path, role: str) -> sitk.Transform:
    if not os.path.isfile(path):
        raise InputError(f"The {role} '{path}' does not exist; check the path.")
    try:
        transform: sitk.Transform = sitk.ReadTransform(str(path))
    except RuntimeError as error:
        raise InputError(
            f"The {role} '{path}' cannot be read; use an ITK transform file. If Slicer saved it "
            "inverted, convert it to a displacement field there first."
        ) from error
    return transform
