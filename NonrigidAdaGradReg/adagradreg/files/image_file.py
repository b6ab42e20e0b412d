"""Reading one image file, and catching what ITK would misread without complaint."""

import gzip
import math
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.files.limits import check_size

# ITK knows these endings in lower case only.
_READERS = {
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
    ".jpg": "JPEGImageIO",
    ".jpeg": "JPEGImageIO",
}
_NIFTI_BYTES, _SFORM_CODE, _SFORM = 348, 254, 280
_SKEW = 1e-3


def read_file(path: Path, name: str) -> sitk.Image:
    reader, is_nifti = sitk.ImageFileReader(), path.name.lower().endswith((".nii", ".nii.gz"))
    if is_nifti:
        _check_nifti(path, name)
    reader.SetFileName(str(path))
    reader.SetImageIO(_READERS.get(path.suffix.lower(), ""))
    reader.ReadImageInformation()
    check_size(reader.GetSize(), name, reader.GetNumberOfComponents())
    if _is_cut_nifti(path, reader) if is_nifti else _is_cut_jpeg(path):
        raise InputError(f"{name} is cut short; copy or download the complete file again.")
    image: sitk.Image = reader.Execute()
    return image


def _is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _check_nifti(path: Path, name: str) -> None:
    """ITK takes the qform in place of a sheared sform, and so puts the voxels elsewhere."""
    ending = path.name[path.name.lower().rindex(".nii") :]
    if not (ending.islower() or ending.isupper()):
        raise InputError(f"{name} mixes letter cases in '{ending}'; rename it to {ending.lower()}.")
    with gzip.open(path) if _is_packed(path) else path.open("rb") as file:
        header = file.read(_NIFTI_BYTES)
    for order in "<>" if len(header) == _NIFTI_BYTES else "":
        size, code = (
            struct.unpack_from(order + f, header, at)[0] for f, at in [("i", 0), ("h", _SFORM_CODE)]
        )
        if size == _NIFTI_BYTES and code > 0:
            axes = np.reshape(struct.unpack_from(order + "12f", header, _SFORM), (3, 4))[:, :3]
            axes /= np.linalg.norm(axes, axis=0) + 1e-30
            if np.abs(np.triu(axes.T @ axes, 1)).max() > _SKEW:
                raise InputError(
                    f"{name} is sheared, as by gantry tilt; give its DICOM folder, or resample it."
                )


def _is_cut_nifti(path: Path, header: sitk.ImageFileReader) -> bool:
    """ITK fills the rest with zeros."""
    voxel_bytes = int(header.GetMetaData("bitpix")) // 8
    needed = int(float(header.GetMetaData("vox_offset"))) + voxel_bytes * math.prod(
        header.GetSize()
    )
    if not _is_packed(path):
        return path.stat().st_size < needed
    with path.open("rb") as file:
        # A whole gzip file usually ends with this length, which saves unpacking it twice.
        file.seek(-4, os.SEEK_END)
        if int.from_bytes(file.read(), "little") == needed % 2**32:
            return False
    try:
        with gzip.open(path) as unpacked:
            return unpacked.seek(needed) < needed
    except (EOFError, OSError, zlib.error):
        return True


def _is_cut_jpeg(path: Path) -> bool:
    """ITK fills the rest with grey. An end mark must follow the last scan's start."""
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return False
    data = path.read_bytes()
    return data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
