"""Reading volumes, and refusing those that cannot be registered."""

import math
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.files.dicom import read_series
from adagradreg.files.nifti import is_truncated

ImageLike: TypeAlias = sitk.Image | str | os.PathLike[str]

# The CPU sampler counts voxels in 32 bits.
MAX_VOXELS = 2_000_000_000
MIN_VOXELS_ACROSS = 8
_COMPLEX = (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64)


def as_volume(source: ImageLike, role: str) -> sitk.Image:
    """Return a 3D scalar image, read from a file or a DICOM folder if need be."""
    if isinstance(source, sitk.Image):
        image, name = source, f"The {role}"
    elif isinstance(source, str | os.PathLike):
        name = f"The {role} '{source}'"
        image = _read(Path(source), name)
    else:
        raise InputError(
            f"The {role} is a {type(source).__name__}; pass a SimpleITK image or a path."
        )
    _check_size(image.GetSize(), name)
    if image.GetNumberOfComponentsPerPixel() != 1 or image.GetPixelID() in _COMPLEX:
        raise InputError(f"{name} has several values per voxel; extract one component.")
    if image.GetPixelIDTypeAsString().startswith("vector"):
        image = sitk.VectorIndexSelectionCast(image, 0)
    direction = np.reshape(image.GetDirection(), (3, 3))
    if not np.allclose(direction.T @ direction, np.eye(3), atol=0.01):
        raise InputError(f"{name} has axes that are not at right angles; resample it first.")
    return image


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
    if len(size) < 3 or min(size) < 2:
        raise InputError(f"{name} is a single slice ({shape}); give a volume, or a DICOM folder.")
    if math.prod(size) > MAX_VOXELS:
        raise InputError(
            f"{name} ({shape}) is over the limit of {MAX_VOXELS:,} voxels; crop or shrink it."
        )
