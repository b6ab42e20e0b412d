"""A volume from DICOM frames, each at the place that its own header gives."""

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.voxel_kinds import could_be_labels, outside_value
from adagradreg.files import metadata
from adagradreg.files.dicom.pixels import read_values
from adagradreg.files.dicom.stacks import Stack
from adagradreg.files.limits import check_size

_TOLERANCE_VOXELS = 0.1
# In the usual gaps around it. One of these is bridged, and one of those refused.
_GAP, _TOO_WIDE = 1.5, 3.5


def assemble(stack: Stack, name: str) -> sitk.Image:
    header, count = stack.header, len(stack.frames)
    check_size([header["Columns"], header["Rows"], count], name)
    _check_readable(stack, name)
    voxels, grid, notes = (_single_slice if count == 1 else _volume)(stack, name)
    image = grid.place(sitk.GetImageFromArray(voxels, isVector=voxels.ndim > 3))
    if grid.is_resampled:
        metadata.mark_resampled(image)
    modality = "RTDOSE" if stack.is_dose else str(header.get("Modality", ""))
    metadata.mark_modality(image, modality, str(header.get("DoseUnits", "")))
    return metadata.noted(image, "; ".join(notes))


def _check_readable(stack: Stack, name: str) -> None:
    first = stack.frames[0]
    if stack.is_mosaic:
        raise InputError(f"{name} is a Siemens mosaic; convert it to NIfTI with dcm2niix.")
    if stack.header.get("Modality") == "SEG":
        raise InputError(f"{name} is a DICOM SEG; open it in 3D Slicer, and save it as .seg.nrrd.")
    if first.position_lps is None and (first.number("NumberOfFrames") or 1) > 1:
        raise InputError(
            f"{name} has frames without positions, as a film has; export the scan as a volume."
        )
    if len(stack.frames) > 1 and stack.is_colour:
        raise InputError(f"{name} is a series of colour pictures; give the scan itself.")
    if len(stack.frames) > 1 and any(frame.pixel_mm is None for frame in stack.frames):
        raise InputError(f"{name} has no pixel spacing; export the scan with its geometry.")


def _single_slice(stack: Stack, name: str) -> tuple[Array, Grid, list[str]]:
    (frame,), notes = stack.frames, ["one DICOM slice"]
    if (pixel_mm := frame.pixel_mm) is None:
        pixel_mm, notes = np.ones(2), [*notes, "no pixel spacing, so distances are in pixels"]
    voxels = read_values(stack.frames, name)
    thickness_mm = frame.number("SpacingBetweenSlices") or frame.number("SliceThickness") or 1
    grid = Grid(
        voxels.shape[2::-1],
        (*pixel_mm.tolist(), abs(thickness_mm)),
        (0, 0, 0) if frame.position_lps is None else tuple(frame.position_lps.tolist()),
        tuple((np.eye(3) if frame.axes_lps is None else frame.axes_lps).ravel().tolist()),
    )
    return voxels, grid, notes


def _volume(stack: Stack, name: str) -> tuple[Array, Grid, list[str]]:
    frames, pixels = stack.frames, np.array([stack.header[tag] for tag in ("Columns", "Rows")])
    axes, sizes_mm = (
        np.array([getattr(frame, part) for frame in frames]) for part in ("axes_lps", "pixel_mm")
    )
    axes, pixel_mm = np.median(axes, axis=0), np.median(sizes_mm, axis=0)
    axes /= np.linalg.norm(axes, axis=0)
    places_mm = np.linalg.solve(axes, np.array([frame.position_lps for frame in frames]).T).T
    order = np.argsort(places_mm[:, 2])
    places_mm = places_mm[order]
    gaps_mm = np.diff(places_mm[:, 2])
    # From the centre of a slice, its edge may be off by half a pixel.
    if gaps_mm.min() < 1e-3 or (np.abs(sizes_mm / pixel_mm - 1) * pixels).max() > 1:
        raise InputError(
            f"{name} has slices side by side, or of differing pixel size; export one stack."
        )
    # A dose grid is coarse where little happens, and no plane of its one file can go missing.
    is_whole = stack.is_dose and frames[0].path == frames[-1].path
    missing = 0 if is_whole else _missing_slices(gaps_mm, name)
    depths_mm, is_even = _depths_mm(places_mm[:, 2], 0 if stack.is_dose else 25)
    low_mm = np.median(places_mm[:, :2], axis=0)
    is_upright = (np.abs(places_mm[:, :2] - low_mm) < _TOLERANCE_VOXELS * pixel_mm).all()
    low_mm = low_mm if is_upright else places_mm[:, :2].min(axis=0)
    offsets = (places_mm[:, :2] - low_mm) / pixel_mm * (not is_upright)
    size = (*(pixels + np.ceil(offsets.max(axis=0) - 0.01).astype(int)).tolist(), len(depths_mm))
    check_size(size, name)

    voxels = read_values([frames[index] for index in order], name)
    notes, is_resampled = (
        [f"{len(frames)} DICOM slices, ordered by position"],
        not (is_even and is_upright),
    )
    labels = is_resampled and not stack.is_dose and could_be_labels(voxels)
    if not is_upright:
        outside = 0 if stack.is_dose or labels else float(outside_value(voxels))
        voxels = _shifted(voxels, offsets, size, outside, labels)
        tilt = np.arctan2(np.linalg.norm(np.ptp(places_mm[:, :2], axis=0)), gaps_mm.sum())
        notes.append(f"resampled for a tilt of {np.degrees(tilt):.1f} degrees")
    if not is_even:
        positions = np.interp(depths_mm, places_mm[:, 2], np.arange(len(frames)))
        voxels = _respaced(voxels, positions.round() if labels else positions)
        notes.append(f"resampled for gaps of {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm")
    if missing:
        notes.append(f"{missing} missing slice{'s' * (missing > 1)} interpolated")
    spacing = (*pixel_mm.tolist(), round(float(np.ptp(depths_mm)) / (len(depths_mm) - 1), 9))
    origin = tuple((axes @ [*low_mm, depths_mm[0]]).round(9).tolist())
    return voxels, Grid(size, spacing, origin, tuple(axes.ravel().tolist()), is_resampled), notes


def _depths_mm(given_mm: Array, percentile: float) -> tuple[Array, bool]:
    """Return evenly spaced depths, and whether the given ones are those but for rounding."""
    numbers, gaps_mm = np.arange(len(given_mm)), np.diff(given_mm)
    fitted_mm = np.polyval(np.polyfit(numbers, given_mm, 1), numbers)
    if np.abs(fitted_mm - given_mm).max() <= _TOLERANCE_VOXELS * gaps_mm.mean():
        return fitted_mm, True
    gap_mm = max(float(np.percentile(gaps_mm, percentile)), _TOLERANCE_VOXELS * gaps_mm.mean())
    return np.linspace(given_mm[0], given_mm[-1], round(gaps_mm.sum() / gap_mm) + 1), False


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


def _shifted(
    voxels: Array, offsets: Array, size: tuple[int, ...], outside: float, labels: bool
) -> Array:
    upright = np.empty((len(voxels), size[1], size[0]), voxels.dtype)
    for plane, offset, target in zip(voxels, offsets, upright, strict=True):
        moved = sitk.Resample(
            sitk.GetImageFromArray(plane),
            size[:2],
            outputOrigin=(-offset).tolist(),
            outputSpacing=(1, 1),
            interpolator=sitk.sitkNearestNeighbor if labels else sitk.sitkLinear,
            defaultPixelValue=outside,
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
