"""ITK reads a NIfTI file that was cut short without complaint, and fills the rest with zeros."""

import gzip
import math
import os
import zlib
from pathlib import Path

import SimpleITK as sitk


def is_truncated(path: Path, header: sitk.ImageFileReader) -> bool:
    name = path.name.lower()
    if not name.endswith((".nii", ".nii.gz")) or not header.HasMetaDataKey("bitpix"):
        return False
    voxel_bytes = int(header.GetMetaData("bitpix")) // 8
    needed = int(float(header.GetMetaData("vox_offset"))) + voxel_bytes * math.prod(
        header.GetSize()
    )
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path.stat().st_size < needed
        # A whole gzip file usually ends with this length, which saves unpacking it twice.
        file.seek(-4, os.SEEK_END)
        if int.from_bytes(file.read(), "little") == needed % 2**32:
            return False
    try:
        with gzip.open(path) as unpacked:
            return unpacked.seek(needed) < needed
    except (EOFError, OSError, zlib.error):
        return True
