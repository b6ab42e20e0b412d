"""Images as users give them, always in 3D: a 2D picture becomes one slice."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.intensities import grey
from adagradreg.files import metadata
from adagradreg.files.choices import split_choice
from adagradreg.files.image_file import read_file
from adagradreg.files.limits import check_size

_Whole: TypeAlias = sitk.Image | str | os.PathLike[str]
ImageLike: TypeAlias = _Whole | tuple[_Whole, str | int]

MIN_VOXELS_ACROSS = 8
# One file each, and all keep the whole geometry.
VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")
_PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
_COMPLEX = (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64)


def as_image(source: ImageLike, role: str) -> sitk.Image:
    """Return an image of any size and any number of components, read if need be."""
    whole, choice = split_choice(source)
    name = name_of(whole, role)
    if isinstance(whole, sitk.Image):
        return in_3d(_volume_of(whole, choice, name), name)
    with reading(Path(whole), name):
        if not os.path.isdir(whole):
            return in_3d(_volume_of(read_file(Path(whole), name), choice, name), name)

        from adagradreg.files import dicom, slices

        stacks = dicom.find_stacks(Path(whole), name)
        if len(found := dicom.chosen(stacks, choice, name)) > 1:
            advice = dicom.how_to_choose(found, stacks)
            raise InputError(f"{name} has {len(found)} DICOM series or phases; {advice}")
        return in_3d(slices.assemble(found[0], name), name)


def name_of(source: object, role: str) -> str:
    if not isinstance(source, sitk.Image | str | os.PathLike):
        raise InputError(
            f"The {role} is a {type(source).__name__}; pass a SimpleITK image or a path."
        )
    return f"The {role}" if isinstance(source, sitk.Image) else f"The {role} '{source}'"


@contextmanager
def reading(path: Path, name: str) -> Iterator[None]:
    if not os.path.exists(path):
        raise InputError(f"{name} does not exist; check the path.")
    try:
        yield
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{name} cannot be read; check that it is a complete image in a format "
            "that SimpleITK knows, such as NIfTI, NRRD or DICOM."
        ) from error


def volumes_in(image: sitk.Image) -> int:
    """ITK gives a sequence as a fourth axis, or as components."""
    count: int = image.GetNumberOfComponentsPerPixel()
    return int(image.GetSize()[3]) if image.GetDimension() == 4 else count


def volume_at(image: sitk.Image, index: int) -> sitk.Image:
    return (
        image[..., index]
        if image.GetDimension() == 4
        else sitk.VectorIndexSelectionCast(image, index)
    )


def _volume_of(image: sitk.Image, choice: str | None, name: str) -> sitk.Image:
    if choice is None:
        return image
    if not (choice.isdecimal() and int(choice[:9]) < volumes_in(image)):
        raise InputError(f"{name} has no volume '{choice}'; use 0 to {volumes_in(image) - 1}.")
    return volume_at(image, int(choice))


def in_3d(image: sitk.Image, name: str) -> sitk.Image:
    size = image.GetSize()
    check_size(size, name, image.GetNumberOfComponentsPerPixel())
    if max(size[3:], default=1) > 1:
        raise InputError(
            f"{name} has {len(size)} dimensions ({' x '.join(map(str, size))}); add #0 to its "
            "path for the first volume, or give it to `sequence`."
        )
    if len(size) > 3:
        image = image[(..., *[0] * (len(size) - 3))]
    if image.GetPixelID() in _COMPLEX:
        raise InputError(f"{name} has complex values; take their magnitude.")
    if image.GetNumberOfComponentsPerPixel() == 1 and "vector" in image.GetPixelIDTypeAsString():
        image = sitk.VectorIndexSelectionCast(image, 0)
    if len(size) == 2:
        image = metadata.marked_2d(metadata.copied(image, flat.lifted_image(image)))
    grid = Grid.of(image)
    if not np.isfinite([*grid.spacing, *grid.origin, *grid.direction]).all():
        raise InputError(f"{name} has an invalid position or spacing; correct its header.")
    if not np.allclose(grid.axes_lps.T @ grid.axes_lps, np.eye(3), atol=0.01):
        raise InputError(f"{name} has axes that are not at right angles; resample it first.")
    return image


def as_scan(source: ImageLike, role: str) -> sitk.Image:
    """Return a scalar volume, or a slice in grey or in colour."""
    image = as_image(source, role)
    components = image.GetNumberOfComponentsPerPixel()
    if components > (4 if Grid.of(image).is_flat else 1):
        raise InputError(
            f"{name_of(split_choice(source)[0], role)} has several values per voxel; add #0 to "
            "its path for the first, or give it to `sequence` if they are phases."
        )
    return image


def as_registrable(source: ImageLike, role: str) -> sitk.Image:
    image = as_scan(source, role)
    if sorted(image.GetSize())[1] < MIN_VOXELS_ACROSS:
        raise InputError(
            f"The {role} is under {MIN_VOXELS_ACROSS} voxels across; use a larger part of the scan."
        )
    voxels = grey(sitk.GetArrayViewFromImage(image))
    for values in (voxels[len(voxels) // 2], voxels):
        finite = values[np.isfinite(values)]
        if finite.size and finite.min() < finite.max():
            return image
    raise InputError(f"The {role} has the same value everywhere; check that it is the right one.")


def write_image(image: sitk.Image, path: Path, compress: bool = False) -> None:
    allowed = VOLUME_SUFFIXES + (_PICTURE_SUFFIXES if image.GetDimension() == 2 else ())
    if not path.name.lower().endswith(allowed):
        raise InputError(f"'{path.name}' is no name for a volume; end it in {', '.join(allowed)}.")
    if (
        path.name.lower().endswith(_PICTURE_SUFFIXES)
        and sitk.GetArrayViewFromImage(image).dtype != np.uint8
    ):
        raise InputError(f"'{path.name}' would lose values beyond 8 bits; end the name in .nrrd.")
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
