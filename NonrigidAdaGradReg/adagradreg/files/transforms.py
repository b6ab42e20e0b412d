"""Transform files: ITK's are read and written, and other programs' are refused by name."""

import hashlib
import os
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.text import quoted
from adagradreg.core.transforms import fitted_linear, parts_of
from adagradreg.files import metadata
from adagradreg.files.folders import check_room
from adagradreg.files.image_file import read_file, reading
from adagradreg.files.images import in_3d, name_of

_ITK_SUFFIXES = (".h5", ".hdf5", ".tfm", ".txt", ".mat")
_TO_ITK = "convert it to an ITK transform or displacement field"
# By how a file begins, or else by its ending.
_FOREIGN = [
    (rb"MNI Transform File", (".xfm",), "MNI's", "convert it with itk_convert_xfm"),
    (rb"\(Transform(Parameters)? ", (), "elastix's", "make a field with transformix -def all"),
    (rb"\nsrc volume info", (".lta", ".m3z"), "FreeSurfer's", "convert it with lta_convert"),
    (rb"3dAllineate", (".1d",), "AFNI's", _TO_ITK),
    (rb"(?s)\A.{128}DICM", (".dcm",), "DICOM's", "open it with SlicerRT, and save it as .h5"),
    (
        rb"\A\s*([-+]?[\d.]\S*(\s+|\Z)){12,16}\Z",
        (),
        "FSL's or NiftyReg's matrix",
        "convert it with c3d_affine_tool -oitk",
    ),
]
_START_BYTES = 4096
_FLATTEST = 1e-6
_BYTES_PER_PART = 32_768


def as_transform(source: object, role: str, fixed: Grid) -> sitk.Transform:
    """Return a 3D transform, read from an ITK transform file or a displacement field if need be."""
    if isinstance(source, sitk.Transform):
        transform = source
    elif isinstance(source, sitk.Image):
        transform = _of_field(source, f"The {role}")
    elif isinstance(source, str | os.PathLike):
        with reading(Path(source), name := name_of(source, role)):
            transform = _read(Path(source), name)
    else:
        raise InputError(
            f"The {role} is a {type(source).__name__}; pass a SimpleITK transform or a path."
        )
    if transform.GetDimension() == 2 and fixed.size[2] == 1:
        transform = flat.lifted(transform, fixed)
    if transform.GetDimension() != 3:
        raise InputError(f"The {role} is not in 3D; use one between these volumes.")
    stretches = _stretches(transform, fixed)
    if not stretches.min() > _FLATTEST * stretches.max():
        raise InputError(
            f"The {role} is singular: it flattens the image, or holds invalid numbers; use another."
        )
    return transform


def check_not_mirrored(transform: sitk.Transform, fixed: Grid, role: str) -> None:
    if np.linalg.det(fitted_linear(transform, fixed)) < 0:
        raise InputError(f"The {role} mirrors the image; use another.")


def _stretches(transform: sitk.Transform, fixed: Grid) -> Array:
    linear = fitted_linear(transform, fixed)
    is_valid = np.isfinite(linear).all() and all(
        np.isfinite(_parameters(part)).all() for part in parts_of(transform)
    )
    return np.linalg.svd(linear[:3, :3], compute_uv=False) if is_valid else np.zeros(3)


def _parameters(part: sitk.Transform) -> Array:
    if isinstance(part, sitk.DisplacementFieldTransform):
        return np.asarray(sitk.GetArrayFromImage(part.GetDisplacementField())).ravel()
    if isinstance(part, sitk.BSplineTransform):
        # The same numbers, without a Python object for each.
        arrays = map(sitk.GetArrayFromImage, part.GetCoefficientImages())
        return np.concatenate([part.GetFixedParameters(), *map(np.ravel, arrays)])
    return np.array([*part.GetFixedParameters(), *part.GetParameters()])


def _read(path: Path, name: str) -> sitk.Transform:
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    for pattern, endings, whose, remedy in _FOREIGN:
        if path.suffix.lower() in endings or re.search(pattern, start):
            raise InputError(f"{name} is in {whose} format, which is not read; {remedy}.")
    if path.suffix.lower() not in _ITK_SUFFIXES:
        return _of_field(read_file(path, name), name)
    try:
        transform: sitk.Transform = sitk.ReadTransform(str(path))
    except RuntimeError as error:
        raise InputError(
            f"{name} cannot be read; use an ITK transform file. If Slicer saved it "
            "inverted, convert it to a displacement field there first."
        ) from error
    return transform


def _of_field(field: sitk.Image, name: str) -> sitk.Transform:
    if convention := metadata.foreign_convention(field):
        raise InputError(
            f"{name} has vectors of {convention}, which are not read; {_TO_ITK} in LPS millimetres."
        )
    if field.GetDimension() == 4 and field.GetSize()[3] == 3:
        raise InputError(
            f"{name} has three volumes in place of vectors, as the warps of FSL and MRtrix have, "
            f"which are not read; {_TO_ITK}, as wb_command -convert-warpfield does."
        )
    in_3d(field, name)
    if field.GetNumberOfComponentsPerPixel() != field.GetDimension():
        raise InputError(f"{name} is an image, but no displacement field; check the path.")
    return sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))


def digest_of_values(transform: sitk.Transform) -> str:
    """HDF5 stamps each file with the time, so its bytes differ where the transform does not."""
    digest = hashlib.sha256()
    for part in parts_of(transform):
        digest.update(part.GetName().encode() + (_parameters(part) + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()


def write_transform(transform: sitk.Transform, path: Path) -> None:
    if path.suffix not in (".h5", ".tfm"):
        raise InputError(f"{quoted(path.name)} is no name for a transform; end it in .h5.")
    if path.suffix == ".h5":
        # Once a write has failed, HDF5 crashes the process as that ends.
        parts = parts_of(transform)
        check_room(path, sum(8 * p.GetNumberOfParameters() + _BYTES_PER_PART for p in parts))
    try:
        sitk.WriteTransform(transform, str(path))
        is_whole = digest_of_values(sitk.ReadTransform(str(path))) == digest_of_values(transform)
    except RuntimeError:
        is_whole = False
    check_room(path)
    if not is_whole:
        raise OSError(f"{quoted(path.name)} could not be finished")
