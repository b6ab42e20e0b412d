"""Images as users give them, always in 3D: a 2D picture becomes one slice."""

import gzip
import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.intensities import grey
from adagradreg.core.text import quoted
from adagradreg.files import metadata
from adagradreg.files.choices import split_choice
from adagradreg.files.folders import check_room
from adagradreg.files.image_file import DICOM, format_of, read_file, reading
from adagradreg.files.limits import check_size

_Whole: TypeAlias = sitk.Image | str | os.PathLike[str]
ImageLike: TypeAlias = _Whole | tuple[_Whole, str | int]

MIN_VOXELS_ACROSS = 8
# One file each, and all keep the whole geometry.
VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")
_PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
_SAME_PLACE_VOXELS = 0.2
_NIFTI_HEADER_BYTES, _JPEG_HEADER_BYTES = 352, 4096
_COMPLEX = (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64)


def as_image(source: ImageLike, role: str, prefer_dose: bool = False) -> sitk.Image:
    """Return an image of any size and any number of components, read if need be."""
    whole, choice = split_choice(source)
    name = name_of(whole, role)
    if isinstance(whole, sitk.Image):
        image = whole
    else:
        with reading(path := Path(whole), name):
            if format_of(path, name) == DICOM:
                return in_3d(_from_dicom(path, choice, name, prefer_dose), name)
            image = read_file(path, name)
    return metadata.with_dose_scaled(in_3d(_volume_of(image, choice, name), name), name)


def _from_dicom(path: Path, choice: str | None, name: str, prefer_dose: bool) -> sitk.Image:
    from adagradreg.files import dicom

    stacks = dicom.find_stacks(path, name)
    if (
        choice is not None
        and choice.isdecimal()
        and int(choice[:9]) < len(stacks)
        and path.is_file()
    ):
        found = [stacks[int(choice)]]
    else:
        doses = [stack for stack in stacks if stack.is_dose and prefer_dose and choice is None]
        found = doses or dicom.chosen(stacks, choice, name)
    if len(found) > 1:
        advice = dicom.how_to_choose(found, stacks)
        raise InputError(f"{name} has {len(found)} DICOM series or phases; {advice}")
    return dicom.assemble(found[0], name)


def name_of(source: object, role: str) -> str:
    if not isinstance(source, sitk.Image | str | os.PathLike):
        raise InputError(
            f"The {role} is a {type(source).__name__}; pass a SimpleITK image or a path."
        )
    return f"The {role}" if isinstance(source, sitk.Image) else f"The {role} {quoted(source)}"


def volumes_in(image: sitk.Image) -> int:
    """ITK gives a sequence as a fourth axis, or as components."""
    count: int = image.GetNumberOfComponentsPerPixel()
    return int(image.GetSize()[3]) if image.GetDimension() == 4 else count


def volume_at(image: sitk.Image, index: int) -> sitk.Image:
    is_4d = image.GetDimension() == 4
    volume = image[..., index] if is_4d else sitk.VectorIndexSelectionCast(image, index)
    return metadata.with_keys_of(image, volume)


def _volume_of(image: sitk.Image, choice: str | None, name: str) -> sitk.Image:
    if choice is None:
        return image
    if not (choice.isdecimal() and int(choice[:9]) < volumes_in(image)):
        raise InputError(
            f"{name} has no volume {quoted(choice)}; use 0 to {volumes_in(image) - 1}."
        )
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
        image = metadata.with_keys_of(image, image[(..., *[0] * (len(size) - 3))])
    if image.GetPixelID() in _COMPLEX:
        raise InputError(f"{name} has complex values; take their magnitude.")
    if image.GetNumberOfComponentsPerPixel() == 1 and "vector" in image.GetPixelIDTypeAsString():
        image = sitk.VectorIndexSelectionCast(image, 0)
    if len(size) == 2:
        lifted = metadata.with_keys_of(image, flat.lifted_image(image))
        image = metadata.marked_2d(metadata.copied(image, lifted))
    grid = Grid.of(image)
    if not np.isfinite([*grid.spacing, *grid.origin, *grid.direction]).all():
        raise InputError(f"{name} has an invalid position or spacing; correct its header.")
    if not np.allclose(grid.axes_lps.T @ grid.axes_lps, np.eye(3), atol=0.01):
        raise InputError(
            f"{name} is sheared, as by gantry tilt: its axes are not at right angles; "
            "give its DICOM folder, or resample it."
        )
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
        raise InputError(
            f"{quoted(path.name)} is no name for a volume; end it in {', '.join(allowed)}."
        )
    if (
        path.name.lower().endswith(_PICTURE_SUFFIXES)
        and sitk.GetArrayViewFromImage(image).dtype != np.uint8
    ):
        raise InputError(
            f"{quoted(path.name)} would lose values beyond 8 bits; end the name in .nrrd."
        )
    # ITK picks the format by a lower-case ending.
    lower = path.with_name(path.name.lower())
    if lower.suffix in (".jpg", ".jpeg"):
        # When a write fails, libjpeg ends the whole process.
        check_room(lower, 2 * sitk.GetArrayViewFromImage(image).nbytes + _JPEG_HEADER_BYTES)
    try:
        sitk.WriteImage(image, str(lower), compress)
    except RuntimeError as error:
        raise _unfinished(path) from error
    _check_written(image, lower)
    lower.rename(path)


def _check_written(image: sitk.Image, path: Path) -> None:
    """On a full disk, some of ITK's writers stop half way and say nothing."""
    is_nifti = path.name.endswith((".nii", ".nii.gz"))
    try:
        check_room(path)
        with reading(path, ""):
            if not is_nifti:
                read_file(path, "")
                return
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                length = file.seek(0, os.SEEK_END)
            if length < _NIFTI_HEADER_BYTES + sitk.GetArrayViewFromImage(image).nbytes:
                raise EOFError
    except InputError as error:
        raise _unfinished(path) from error
    if image.GetDimension() == 3:
        grid = Grid.of(image)
        skew = np.abs(grid.axes_lps.T @ grid.axes_lps - np.eye(3)).max()
        if skew * grid.sides_mm[1].max() > _SAME_PLACE_VOXELS * min(grid.spacing):
            raise InputError(
                f"In {quoted(path.name)}, ITK would square up axes that are off square, and so "
                "move the voxels; end the name in .nrrd."
            )


def _unfinished(path: Path) -> OSError:
    return OSError(f"{quoted(path.name)} could not be finished")


def image_on(grid: Grid, voxels: Array) -> sitk.Image:
    """A fourth axis holds each voxel's components."""
    return grid.place(sitk.GetImageFromArray(voxels, isVector=voxels.ndim > 3))
