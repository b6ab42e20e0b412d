"""Reading volumes, and refusing those that cannot be registered."""

import math
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.files.dicom import read_series
from adagradreg.files.nifti import is_truncated

ImageLike: TypeAlias = sitk.Image | str | os.PathLike[str]

# The CPU sampler counts voxels in 32 bits.
MAX_VOXELS = 2_000_000_000
MIN_VOXELS_ACROSS = 8
# One file each, and all keep the whole geometry.
_WRITTEN_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")
_COMPLEX = (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64)


def as_image(source: ImageLike, role: str) -> sitk.Image:
    """Return a 3D image of any size and any number of components, read if need be."""
    if not isinstance(source, sitk.Image | str | os.PathLike):
        raise InputError(
            f"The {role} is a {type(source).__name__}; pass a SimpleITK image or a path."
        )
    name = _name(source, role)
    image = source if isinstance(source, sitk.Image) else _read(Path(source), name)
    _check_size(image.GetSize(), name)
    if image.GetPixelID() in _COMPLEX:
        raise InputError(f"{name} has several values per voxel; extract one component.")
    if image.GetNumberOfComponentsPerPixel() == 1 and "vector" in image.GetPixelIDTypeAsString():
        image = sitk.VectorIndexSelectionCast(image, 0)
    direction = np.reshape(image.GetDirection(), (3, 3))
    if not np.allclose(direction.T @ direction, np.eye(3), atol=0.01):
        raise InputError(f"{name} has axes that are not at right angles; resample it first.")
    return image


def as_volume(source: ImageLike, role: str) -> sitk.Image:
    """Return a 3D scalar image of more than one slice."""
    image = as_image(source, role)
    if min(image.GetSize()) < 2:
        raise _single_slice(image.GetSize(), _name(source, role))
    if image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(
            f"{_name(source, role)} has several values per voxel; extract one component."
        )
    return image


def _name(source: ImageLike, role: str) -> str:
    return f"The {role}" if isinstance(source, sitk.Image) else f"The {role} '{source}'"


def _single_slice(size: tuple[int, ...], name: str) -> InputError:
    shape = " x ".join(map(str, size))
    return InputError(f"{name} is a single slice ({shape}); give a volume, or a DICOM folder.")


def as_registrable(source: ImageLike, role: str) -> sitk.Image:
    image = as_volume(source, role)
    if sorted(image.GetSize())[1] < MIN_VOXELS_ACROSS:
        raise InputError(
            f"The {role} is under {MIN_VOXELS_ACROSS} voxels across; use a larger part of the scan."
        )
    voxels = sitk.GetArrayViewFromImage(image)
    for values in (voxels[len(voxels) // 2], voxels):
        finite = values[np.isfinite(values)]
        if finite.size and finite.min() < finite.max():
            return image
    raise InputError(f"The {role} has the same value everywhere; check that it is the right one.")


def _read(path: Path, name: str) -> sitk.Image:
    if not os.path.exists(path):
        raise InputError(f"{name} does not exist; check the path.")
    try:
        if path.is_dir():
            return read_series(path, name)
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        _check_size(reader.GetSize(), name)
        if is_truncated(path, reader):
            raise InputError(f"{name} is cut short; copy or download the complete file again.")
        return reader.Execute()
    except (RuntimeError, OSError) as error:
        raise InputError(
            f"{name} cannot be read; check that it is a complete volume in a format "
            "that SimpleITK knows, such as NIfTI or NRRD."
        ) from error


def _check_size(size: tuple[int, ...], name: str) -> None:
    shape = " x ".join(map(str, size))
    if len(size) > 3:
        raise InputError(
            f"{name} has {len(size)} dimensions ({shape}); extract one volume from it."
        )
    if len(size) < 3:
        raise _single_slice(size, name)
    if math.prod(size) > MAX_VOXELS:
        raise InputError(
            f"{name} ({shape}) is over the limit of {MAX_VOXELS:,} voxels; crop or shrink it."
        )


def write_image(image: sitk.Image, path: Path, compress: bool = False) -> None:
    if not path.name.lower().endswith(_WRITTEN_SUFFIXES):
        raise InputError(
            f"'{path.name}' is no name for a volume; end it in {', '.join(_WRITTEN_SUFFIXES)}."
        )
    # ITK picks the format by a lower-case ending.
    lower = path.with_name(path.name.lower())
    try:
        sitk.WriteImage(image, str(lower), compress)
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be finished") from error
    lower.rename(path)


def image_on(grid: Grid, voxels: Array) -> sitk.Image:
    """A fourth axis holds each voxel's components."""
    return grid.place(sitk.GetImageFromArray(voxels, isVector=voxels.ndim > 3))
