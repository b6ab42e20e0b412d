"""NIfTI, through nibabel. ITK takes a stale pixdim, turns NaN into 0, and fills up a cut file."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.spatialimages import HeaderDataError
from numpy.lib import recfunctions
from zlib_ng import gzip_ng, zlib_ng

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array
from adagradreg.files import metadata
from adagradreg.files.limits import check_size
from adagradreg.files.source_files import nifti_pair

_UnpackingError: Any = zlib_ng.error
# The codes are those of nifti1.h.
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER = 1
_RAS_DISPLACEMENTS, _VECTORS = 1006, 1007
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
_SAME_VOXELS, _SAME_SIZE = 0.05, 1e-4


def read_nifti(path: Path, name: str) -> sitk.Image:
    is_pair = ".nii" not in path.name[-7:].lower()
    header_path, voxel_path = nifti_pair(path) if is_pair else (path, path)
    if not (header_path.is_file() and voxel_path.is_file()):
        raise InputError(f"{name} is incomplete; put its .hdr and its .img side by side.")
    try:
        header = _header(header_path, name)
        check_size(header.get_data_shape(), name)
        voxels, is_vector = _voxels(header, voxel_path, name)
        steps_ras, origin_ras, reading = _placement(header)
    except (HeaderDataError, KeyError, ValueError, TypeError, _UnpackingError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name} has a damaged NIfTI header; convert it again.") from error
    image = sitk.GetImageFromArray(voxels, isVector=is_vector)
    _place(image, steps_ras, origin_ras, header, name)
    intent_name = header["intent_name"].item().partition(b"\0")[0].decode("ascii", "ignore")
    metadata.mark_intent(image, int(header["intent_code"]), intent_name)
    return metadata.noted(image, reading)


def _opened(path: Path) -> Any:
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    # Nearly twice as fast as Python's own.
    return gzip_ng.open(path) if is_packed else path.open("rb")  # type: ignore[no-untyped-call]


def _header(path: Path, name: str) -> Any:
    with _opened(path) as file:
        block = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(block):  # type: ignore[no-untyped-call]
            header = kind(block[: kind.sizeof_hdr], check=False)  # type: ignore[no-untyped-call]
            return _mended(header)
    if nibabel.AnalyzeHeader.may_contain_header(block):  # type: ignore[no-untyped-call]
        raise InputError(
            f"{name} is in the Analyze 7.5 format, which does not tell left from right; open it "
            "in 3D Slicer, check its sides, and save it as NIfTI or NRRD."
        )
    raise InputError(f"{name} cannot be read as NIfTI; check that it is a complete file.")


def _mended(header: Any) -> Any:
    """Forgive what NIfTI's reference library does. nibabel's own check would print about it."""
    sizes = np.abs(header["pixdim"][1:4])
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.where(sizes > 0, sizes, 1)]
    length = np.linalg.norm([header[part] for part in _QUATERNION])
    for part in _QUATERNION:
        header[part] /= max(length, 1)
    if header["magic"].item().startswith(b"n+"):
        header["vox_offset"] = max(header["vox_offset"], header.single_vox_offset)
    return header


def _voxels(header: Any, path: Path, name: str) -> tuple[Array, bool]:
    """Return them in SimpleITK's order, and whether the last axis holds components."""
    with _opened(path) as file:
        proxy = nibabel.arrayproxy.ArrayProxy(file, header, mmap=False)  # type: ignore[no-untyped-call]
        is_narrow = (proxy.slope, proxy.inter) != (1, 0) and proxy.dtype.itemsize <= 4
        try:
            voxels = np.asarray(proxy, np.float32 if is_narrow and not proxy.dtype.names else None)
            # Only at its end does gzip compare the checksum.
            file.read(1)
        except (OSError, EOFError, _UnpackingError) as error:
            raise InputError(
                f"{name} is cut short or damaged; copy or download the complete file again."
            ) from error
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    intent = header["intent_code"]
    if voxels.dtype.names:
        return recfunctions.structured_to_unstructured(voxels.T), True
    if intent in (_RAS_DISPLACEMENTS, _VECTORS) and voxels.ndim == 5 and voxels.shape[3] == 1:
        vectors = voxels[:, :, :, 0].transpose(2, 1, 0, 3)
        if intent == _RAS_DISPLACEMENTS and vectors.shape[3] == 3:
            vectors = vectors * LPS_RAS_SIGNS.astype(np.int8)
        return (vectors[0] if len(vectors) == 1 and vectors.shape[3] == 2 else vectors), True
    shape = (*np.atleast_2d(voxels).shape[:3], *(n for n in voxels.shape[3:] if n > 1))
    if len(shape) > 4:
        raise InputError(f"{name} has {len(shape)} dimensions; save one volume by itself.")
    return voxels.reshape(shape, order="F").T, False


def _placement(header: Any) -> tuple[Array, Array, str]:
    """Return the step along each axis, the origin, and what the user should know of them."""
    sform, sform_code = header.get_sform(coded=True)
    qform, sizes = header.get_qform(coded=True)[0], header["pixdim"][1:4]
    if sform is None and qform is None:
        reading = "NIfTI with neither sform nor qform; its axes are taken as L, P and S"
        return np.diag(sizes * LPS_RAS_SIGNS), np.zeros(3), reading
    used, reading, count = qform if sform is None else sform, "", min(header["dim"][0], 3)
    steps = used[:3, :count]
    fits_pixdim = np.allclose(
        steps.T @ steps, np.diag(sizes[:count] ** 2), 0.01, 0.01 * min(sizes) ** 2
    )
    if sform is not None and qform is not None:
        reach = np.abs(sform - qform)[:3] @ [*header["dim"][1:4] * (np.arange(3) < count), 1]
        if reach.max() > _SAME_VOXELS * min(sizes):
            # As ITK chooses, so that the result fits the image in Slicer; but a qform is no better
            # than the pixdim that it is scaled by.
            takes_qform = sform_code != _SCANNER and fits_pixdim
            used, which = (qform, "qform") if takes_qform else (sform, "sform")
            reading = f"NIfTI whose sform and qform disagree; the {which} was used"
    elif not fits_pixdim:
        reading = "NIfTI whose pixdim and sform disagree; the sform was used"
    return used[:3, :3], used[:3, 3], reading


def _place(image: sitk.Image, steps_ras: Array, origin_ras: Array, header: Any, name: str) -> None:
    count, unit_mm = min(image.GetDimension(), 3), _MM_PER_UNIT.get(header["xyzt_units"] % 8, 1.0)
    steps = (steps_ras * LPS_RAS_SIGNS[:, None])[:, :count]
    lengths, sizes = np.linalg.norm(steps, axis=0), header["pixdim"][1 : count + 1]
    if not (np.isfinite([*lengths, *origin_ras]).all() and np.linalg.matrix_rank(steps) == count):
        raise InputError(f"{name} has an invalid sform or qform; correct its header.")
    direction = np.eye(image.GetDimension())
    # A 2D image has no place in a volume, and lies in the axial plane only if it fits there.
    if count == 3 or np.allclose(steps[2], 0, atol=_SAME_SIZE):
        direction[:count, :count] = (steps / lengths)[:count] + 0.0
    # Where they agree, pixdim has less rounding, and is what SimpleITK gives.
    spacing = np.where(np.isclose(lengths, sizes, _SAME_SIZE / 10, 0), sizes, lengths) * unit_mm
    further = image.GetDimension() - count
    image.SetSpacing([*spacing.tolist(), *[1] * further])
    image.SetOrigin(
        [*(origin_ras * LPS_RAS_SIGNS * unit_mm + 0.0)[:count].tolist(), *[0] * further]
    )
    image.SetDirection(direction.ravel().tolist())
    if unit_mm != 1:
        metadata.mark_not_lps_mm(image)
