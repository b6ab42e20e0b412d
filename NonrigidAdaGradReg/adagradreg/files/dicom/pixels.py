"""The values of DICOM frames, each by its own scale."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array
from adagradreg.files.dicom.frames import Frame, frames_of, parsing

_INTEGER_TYPES = (np.int16, np.int32)


def read_values(frames: Sequence[Frame], name: str) -> Array:
    """Return whole numbers in a type that holds them all, and others as floats."""
    by_file = defaultdict(list)
    for number, frame in enumerate(frames):
        by_file[frame.path].append((number, frame))
    voxels = np.empty(0)
    for path, own in by_file.items():
        with parsing(path, name):
            stored = _stored_values(path, name)
            for number, frame in own:
                plane = _rescaled(stored[frame.index], *frame.rescale)
                if not voxels.size:
                    voxels = np.empty((len(frames), *plane.shape), plane.dtype)
                elif not np.can_cast(plane.dtype, voxels.dtype):
                    with np.errstate(invalid="ignore"):
                        voxels = voxels.astype(np.promote_types(voxels.dtype, plane.dtype))
                voxels[number] = plane
    return voxels


def _rescaled(stored: Array, slope: float, intercept: float) -> Array:
    if (slope, intercept) == (1, 0):
        return stored.astype(stored.dtype.newbyteorder("="), copy=False)
    if stored.dtype.kind != "f" and slope == round(slope) and intercept == round(intercept):
        reach = [int(end) * slope + intercept for end in (stored.min(), stored.max())]
        for kind in _INTEGER_TYPES:
            if max(map(abs, [*reach, slope, intercept])) <= np.iinfo(kind).max:
                # What overflows on the way wraps round, and comes back.
                return np.asarray(np.multiply(stored.astype(kind), kind(slope)) + kind(intercept))
    return (stored * np.float64(slope) + intercept).astype(np.float32)


def _stored_values(path: Path, name: str) -> Array:
    """Return them shaped (frames, rows, columns), and for colour with a further axis."""
    data = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in data.file_meta:
        data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    syntax, is_grey = data.file_meta.TransferSyntaxUID, "MONO" in data.PhotometricInterpretation
    if syntax.is_compressed and not data.PixelData:
        raise EOFError
    if syntax == uid.ExplicitVRBigEndian and data.BitsAllocated > 16:
        raise InputError(
            f"{name} has 32-bit values in big-endian order, on which programs disagree; "
            "export it again as little-endian."
        )
    if is_grey and (syntax == uid.RLELossless or not syntax.is_compressed):
        stored = data.pixel_array
    else:
        stored = _decoded_by_itk(path, data, name)
    if "ModalityLUTSequence" in data:
        from pydicom.pixel_data_handlers import util

        stored = util.apply_modality_lut(stored, data)
    return np.reshape(stored, (-1, data.Rows, data.Columns, *([] if is_grey else [3])))


def _decoded_by_itk(path: Path, data: Any, name: str) -> Array:
    """ITK has every JPEG codec, but inverts MONOCHROME1, and scales all frames like the first."""
    refusal = InputError(
        f"{name} is damaged, or compressed in a way that cannot be decoded; copy it again, "
        "or unpack it with gdcmconv --raw."
    )
    try:
        image = sitk.ReadImage(str(path), imageIO="GDCMImageIO")
    except RuntimeError as error:
        raise refusal from error
    values: Array = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        return values
    first = frames_of(path, name)[0]
    slope, intercept = first.rescale
    if "DoseGridScaling" in first.header and values.dtype.kind != "f":
        slope = 1  # Only some versions apply it.
    kind = np.dtype(f"{'ui'[data.PixelRepresentation]}{data.BitsAllocated // 8}")
    exact = (values - np.float64(intercept)) / slope
    stored = exact.round().astype(kind)
    if np.abs(stored - exact).max() > 0.1:
        raise refusal
    if data.PhotometricInterpretation == "MONOCHROME1":
        return np.asarray(~stored if kind.kind == "i" else ~stored & (2**data.BitsStored - 1))
    return stored
