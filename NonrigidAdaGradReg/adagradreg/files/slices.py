"""A volume from DICOM slices, each at the place that its own header gives."""

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.intensities import Intensities
from adagradreg.files import metadata
from adagradreg.files.dicom import Stack
from adagradreg.files.limits import check_size

_TOLERANCE_VOXELS = 0.1
# In the usual gaps around it. One of these is bridged, and one of those refused.
_GAP, _TOO_WIDE = 1.5, 3.5


def assemble(stack: Stack, name: str) -> sitk.Image:
    header, count = stack.header, len(stack.slices)
    check_size(
        [header["Columns"], header["Rows"], count * int(header.get("NumberOfFrames", 1))], name
    )
    first = sitk.ReadImage(str(stack.slices[0].path), imageIO="GDCMImageIO")
    if count == 1:
        return metadata.noted(first, "one DICOM file")
    if first.GetNumberOfComponentsPerPixel() > 1:
        raise InputError(f"{name} is a series of colour pictures; give the scan itself.")
    across, down = (
        axis / np.linalg.norm(axis) for axis in np.split(header["ImageOrientationPatient"], 2)
    )
    axes = np.transpose([across, down, np.cross(across, down)])
    places_mm = np.linalg.solve(axes, np.transpose([s.position_lps for s in stack.slices])).T
    order = np.argsort(places_mm[:, 2])
    places_mm, pixel_mm = places_mm[order], np.array(first.GetSpacing()[:2])
    gaps_mm = np.diff(places_mm[:, 2])
    if gaps_mm.min() < 1e-3 or len({str(s.header.get("PixelSpacing")) for s in stack.slices}) > 1:
        raise InputError(
            f"{name} has slices side by side, or of differing pixel size; export one stack."
        )
    missing = _missing_slices(gaps_mm, name)

    depths_mm = np.linspace(places_mm[0, 2], places_mm[-1, 2], count)
    is_even = np.abs(depths_mm - places_mm[:, 2]).max() < _TOLERANCE_VOXELS * gaps_mm.mean()
    if not is_even:
        depths_mm = np.linspace(
            depths_mm[0], depths_mm[-1], round(gaps_mm.sum() / np.percentile(gaps_mm, 25)) + 1
        )
    is_upright = (np.ptp(places_mm[:, :2], axis=0) < _TOLERANCE_VOXELS * pixel_mm).all()
    low_mm = places_mm[0, :2] if is_upright else places_mm[:, :2].min(axis=0)
    offsets = (places_mm[:, :2] - low_mm) / pixel_mm * (not is_upright)
    size = (
        *(first.GetSize()[:2] + np.ceil(offsets.max(axis=0) - 0.01).astype(int)).tolist(),
        len(depths_mm),
    )
    check_size(size, name)

    voxels = _read_all(stack, order)
    notes = [f"{count} DICOM slices, ordered by position"]
    if not is_upright:
        voxels = _shifted(voxels, offsets, size)
        tilt = np.degrees(
            np.arctan2(np.linalg.norm(np.ptp(places_mm[:, :2], axis=0)), gaps_mm.sum())
        )
        notes.append(f"{metadata.RESAMPLED} for a tilt of {tilt:.1f} degrees")
    if not is_even:
        voxels = _respaced(voxels, np.interp(depths_mm, places_mm[:, 2], np.arange(count)))
        notes.append(
            f"{metadata.RESAMPLED} for gaps of {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm"
        )
    if missing:
        notes.append(f"{missing} missing slice{'s' * (missing > 1)} interpolated")
    spacing = (*pixel_mm.tolist(), float(depths_mm[1] - depths_mm[0]))
    origin = tuple((axes @ [*low_mm, depths_mm[0]]).tolist())
    image = Grid(size, spacing, origin, tuple(axes.ravel().tolist())).place(
        sitk.GetImageFromArray(voxels)
    )
    return metadata.noted(metadata.copied(first, image), "; ".join(notes))


def _missing_slices(gaps_mm: Array, name: str) -> int:
    """Count them. Where the gap changes for good, as in the skull's base, none is missing."""
    if len(gaps_mm) < 2:
        return 0
    around = np.pad(gaps_mm, 1, "reflect")
    ratios = gaps_mm / np.maximum(around[:-2], around[2:])
    if ratios.max() > _TOO_WIDE:
        raise InputError(
            f"{name} has a gap of {gaps_mm[ratios.argmax()]:.3g} mm, where slices are missing; "
            "copy the whole series again."
        )
    return int((ratios[ratios > _GAP].round() - 1).sum())


def _read_all(stack: Stack, order: Array) -> Array:
    """Each slice has its own scale, as in PET, and so may need a wider type than the first."""
    voxels = np.empty(0)
    for k, index in enumerate(order):
        image = sitk.ReadImage(str(stack.slices[index].path), imageIO="GDCMImageIO")
        plane = sitk.GetArrayViewFromImage(image)[0]
        kind = np.float32 if plane.dtype.kind == "f" else plane.dtype
        if k == 0:
            voxels = np.empty((len(order), *plane.shape), kind)
        voxels = voxels.astype(np.promote_types(voxels.dtype, kind), copy=False)
        voxels[k] = plane
    return voxels


def _shifted(voxels: Array, offsets: Array, size: tuple[int, ...]) -> Array:
    background = Intensities.of(voxels).background
    upright = np.empty((len(voxels), size[1], size[0]), voxels.dtype)
    for plane, offset, target in zip(voxels, offsets, upright, strict=True):
        moved = sitk.Resample(
            sitk.GetImageFromArray(plane),
            size[:2],
            outputOrigin=(-offset).tolist(),
            outputSpacing=(1, 1),
            defaultPixelValue=background,
            outputPixelType=sitk.sitkFloat64,
        )
        target[...] = _as(sitk.GetArrayViewFromImage(moved), voxels)
    return upright


def _respaced(voxels: Array, positions: Array) -> Array:
    even = np.empty((len(positions), *voxels.shape[1:]), voxels.dtype)
    for position, target in zip(positions, even, strict=True):
        k = min(int(position), len(voxels) - 2)
        target[...] = _as((k + 1 - position) * voxels[k] + (position - k) * voxels[k + 1], voxels)
    return even


def _as(values: Array, like: Array) -> Array:
    return values if like.dtype.kind == "f" else values.round()
