"""The same anatomy as scanners and users really deliver it. Each function spoils a CT pair."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import spoiling
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.transforms import map_points
from cases import LandmarkCase, centre_of, displaced

MOUSE_SCALE = 0.05


def _with_voxels(image: sitk.Image, voxels: Array) -> sitk.Image:
    return Grid.of(image).place(sitk.GetImageFromArray(voxels))


def _both(change: Callable[[sitk.Image], sitk.Image], case: LandmarkCase) -> LandmarkCase:
    return replace(case, fixed=change(case.fixed), moving=change(case.moving))


def _motion(
    image: sitk.Image, degrees: tuple[float, ...], shift_mm: tuple[float, ...]
) -> sitk.Euler3DTransform:
    return sitk.Euler3DTransform(centre_of(image), *np.radians(degrees), shift_mm)


def moved(
    degrees: tuple[float, ...], shift_mm: tuple[float, ...], case: LandmarkCase
) -> LandmarkCase:
    motion = _motion(case.moving, degrees, shift_mm)
    return replace(
        case, moving=displaced(case.moving, motion), moving_lps=map_points(motion, case.moving_lps)
    )


def oblique(case: LandmarkCase) -> LandmarkCase:
    motion = _motion(case.fixed, (20, -35, 25), (10, 20, 30))
    fixed_lps, moving_lps = (map_points(motion, p) for p in (case.fixed_lps, case.moving_lps))
    return replace(
        _both(lambda image: displaced(image, motion), case),
        fixed_lps=fixed_lps,
        moving_lps=moving_lps,
    )


def reordered(case: LandmarkCase) -> LandmarkCase:
    fixed, moving = sitk.DICOMOrient(case.fixed, "PIR"), sitk.DICOMOrient(case.moving, "SRA")
    return replace(case, fixed=fixed, moving=moving)


def _resampled(
    image: sitk.Image, spacing: tuple[float, ...], motion: sitk.Transform, room: float = 1
) -> sitk.Image:
    size = np.round(room * np.multiply(image.GetSize(), image.GetSpacing()) / spacing).astype(int)
    origin = np.array(centre_of(image)) - (size - 1) / 2 * spacing
    result = sitk.Resample(
        sitk.Cast(image, sitk.sitkFloat32), size.tolist(), motion, sitk.sitkBSpline,
        origin.tolist(), spacing, np.eye(3).ravel().tolist(), -1000,
    )  # fmt: skip
    return sitk.Cast(sitk.Round(result), sitk.sitkInt16)


def anisotropic(case: LandmarkCase) -> LandmarkCase:
    fixed = _resampled(case.fixed, (1.2, 1.2, 2), sitk.Transform())
    return replace(
        case, fixed=fixed, moving=_resampled(case.moving, (1.0, 1.5, 2), sitk.Transform())
    )


def lying_turned(degrees: tuple[float, ...], case: LandmarkCase) -> LandmarkCase:
    motion = _motion(case.moving, degrees, (0, 0, 0))
    moving = _resampled(case.moving, case.moving.GetSpacing(), motion.GetInverse(), room=1.3)
    return replace(case, moving=moving, moving_lps=map_points(motion, case.moving_lps))


def cropped(case: LandmarkCase) -> LandmarkCase:
    x, y, z = case.fixed.GetSize()
    moving = sitk.ConstantPad(case.moving[:, :, : z * 3 // 4], (9, 14, 0), (20, 3, 0), -1000)
    return replace(case, fixed=case.fixed[x // 5 :, : y * 9 // 10, :], moving=moving)


def _radius(image: sitk.Image, centre: tuple[float, float]) -> Array:
    """Return each column's distance from a centre, both as shares of the image's width."""
    x, y, _ = image.GetSize()
    rows, columns = np.ogrid[:y, :x]
    return np.hypot(columns - centre[0] * x, rows - centre[1] * y) / x


def _padded(image: sitk.Image) -> sitk.Image:
    image = sitk.ConstantPad(image, (12, 28, 0), (12, 28, 0), -3024)
    voxels = sitk.GetArrayFromImage(image)
    voxels[:, _radius(image, (0.5, 0.5)) > 0.5] = -3024
    return _with_voxels(image, voxels)


def _with_metal(image: sitk.Image) -> sitk.Image:
    voxels = sitk.GetArrayFromImage(image)
    voxels[voxels >= 190] = 30000
    return _with_voxels(image, voxels)


def _unsigned(image: sitk.Image) -> sitk.Image:
    return sitk.Cast(sitk.Clamp(image + 1024, lowerBound=0), sitk.sitkUInt16)


def mouse(case: LandmarkCase) -> LandmarkCase:
    def small(image: sitk.Image) -> sitk.Image:
        image = sitk.Image(image)
        image.SetSpacing([MOUSE_SCALE * s for s in image.GetSpacing()])
        image.SetOrigin([MOUSE_SCALE * o for o in image.GetOrigin()])
        return image

    fixed_lps, moving_lps = MOUSE_SCALE * case.fixed_lps, MOUSE_SCALE * case.moving_lps
    return replace(_both(small, case), fixed_lps=fixed_lps, moving_lps=moving_lps)


_FIELD_CENTRE, _FIELD_RADIUS = (0.38, 0.55), 0.3


def cone_beam(role: str, origin_error_mm: tuple[float, ...], case: LandmarkCase) -> LandmarkCase:
    """An off-centre cylinder that cuts the body, with shading, noise and no true HU."""
    image = getattr(case, role)
    radius = _radius(image, _FIELD_CENTRE) / _FIELD_RADIUS
    density = sitk.GetArrayFromImage(image) + 1000.0
    shading = (0.7 + 0.3 * radius**2) * np.linspace(0.85, 1.15, len(density))[:, None, None]
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=density.shape), 0.4)
    voxels = np.where(radius < 1, 0.6 * (density * shading + 30 * noise / noise.std()) + 150, 0)
    scan = _with_voxels(image, voxels.astype(np.int16))[
        :, :, len(density) // 6 : -len(density) // 6
    ]
    points_lps = getattr(case, f"{role}_lps") + origin_error_mm
    scan = displaced(scan, _motion(scan, (0, 0, 0), origin_error_mm))
    return replace(case, **{role: scan, f"{role}_lps": points_lps})


def with_large_motion(
    case: LandmarkCase, direction: tuple[float, ...] = (0, 0.3, 1)
) -> LandmarkCase:
    """Add a smooth swell of 40 mm to the moving image, at the lowest tenth of the landmarks."""
    low = case.moving_lps[case.moving_lps[:, 2] <= np.percentile(case.moving_lps[:, 2], 10)]
    shift = 40 * np.array(direction) / np.linalg.norm(direction)
    swell = spoiling.bumped(sitk.Transform(), low.mean(axis=0), shift, sigma_mm=80)
    points = case.moving_lps
    for _ in range(50):
        points = points + case.moving_lps - map_points(swell, points)
    moving = sitk.Resample(case.moving, swell, sitk.sitkBSpline, defaultPixelValue=-1000)
    return replace(case, moving=moving, moving_lps=points)


def sliced(thickness_mm: float, case: LandmarkCase) -> LandmarkCase:
    factor = round(thickness_mm / case.moving.GetSpacing()[2])
    return replace(case, moving=sitk.BinShrink(case.moving, (1, 1, factor)))


def _part(image: sitk.Image, *shares: tuple[float, float]) -> sitk.Image:
    ends = zip(shares, image.GetSize(), strict=True)
    return image[tuple(slice(round(a * n), round(b * n)) for (a, b), n in ends)]


def thin_slab(case: LandmarkCase) -> LandmarkCase:
    return replace(case, fixed=_part(case.fixed, (0, 1), (0, 1), (0.42, 0.54)))


def small_field(case: LandmarkCase) -> LandmarkCase:
    return replace(case, fixed=_part(case.fixed, (0.15, 0.5), (0.3, 0.8), (0.3, 0.65)))


def half_overlapping(case: LandmarkCase) -> LandmarkCase:
    fixed, moving = (
        _part(case.fixed, (0, 1), (0, 1), (0, 0.66)),
        _part(case.moving, (0, 1), (0, 1), (0.33, 1)),
    )
    return replace(case, fixed=fixed, moving=moving)


def _as_floats(change: Callable[[Array], Array], case: LandmarkCase) -> LandmarkCase:
    """Both images lose their HU, and the moving one is changed."""
    fixed, moving = (
        sitk.Cast(image + 1000, sitk.sitkFloat32) / 9 for image in (case.fixed, case.moving)
    )
    changed = sitk.GetImageFromArray(change(sitk.GetArrayFromImage(moving)))
    changed.CopyInformation(moving)
    return replace(case, fixed=fixed, moving=changed)


def _hot_spot(voxels: Array) -> Array:
    voxels[tuple(slice(n // 2, n // 2 + n // 12) for n in voxels.shape)] *= 500
    return voxels


def _biased(voxels: Array) -> Array:
    z, y, x = np.ix_(*(np.linspace(-1, 1, n) for n in voxels.shape))
    return voxels * np.exp(0.5 * x + 0.3 * y - 0.4 * z**2)


def _not_finite(voxels: Array) -> Array:
    chosen = np.random.default_rng(0).integers(voxels.size, size=(3, voxels.size // 2000))
    voxels.flat[chosen[0]], voxels.flat[chosen[1]], voxels.flat[chosen[2]] = np.nan, np.inf, -np.inf
    return voxels


def seen_by_both(case: LandmarkCase, margin_voxels: int = 2) -> Array:
    """Mark the landmarks that lie within both scans, and within a cone beam's cylinder."""
    seen = np.ones(len(case.fixed_lps), bool)
    for image, points_lps in [(case.fixed, case.fixed_lps), (case.moving, case.moving_lps)]:
        x, y, z = np.transpose(
            [image.TransformPhysicalPointToIndex(p) for p in points_lps.tolist()]
        )
        field = sitk.GetArrayViewFromImage(image).any(axis=0)
        field = ndimage.binary_erosion(field, iterations=margin_voxels)
        seen &= ndimage.map_coordinates(field, [y, x], order=0)
        seen &= (margin_voxels <= z) & (z < image.GetDepth() - margin_voxels)
    return seen


Distortion = Callable[[LandmarkCase], LandmarkCase]

# Each with the rise in mean TRE that is allowed, in millimetres at human scale.
DISTORTIONS: dict[str, tuple[Distortion, float]] = {
    "oblique": (oblique, 0.1),
    "flipped and permuted": (reordered, 0.1),
    "anisotropic": (anisotropic, 0.1),
    "other fields of view": (cropped, 0.1),
    "a metre apart": (partial(moved, (0, 0, 0), (600, -500, 620)), 0.1),
    "turned about L in the header": (partial(moved, (45, 0, 0), (0, 0, 0)), 0.1),
    "turned about S in the header": (partial(moved, (0, 0, -45), (20, 0, 0)), 0.1),
    "lying turned about P": (partial(lying_turned, (0, 45, 0)), 0.1),
    "lying turned about S": (partial(lying_turned, (0, 0, 45)), 0.1),
    "padded with -3024": (partial(_both, _padded), 0.1),
    "metal": (partial(_both, _with_metal), 0.1),
    "unsigned": (partial(_both, _unsigned), 0.1),
    "mouse": (mouse, 0.1),
    "40 mm of added motion": (with_large_motion, 0.5),
    "10 mm slices": (partial(sliced, 10), 2.0),
    "a thin slab": (thin_slab, 0.5),
    "a small field of view": (small_field, 0.5),
    "half overlapping": (half_overlapping, 0.5),
    "a hot spot": (partial(_as_floats, _hot_spot), 0.2),
    "a bias field": (partial(_as_floats, _biased), 0.2),
    "NaN and infinite voxels": (partial(_as_floats, _not_finite), 0.2),
    "fixed cone beam": (partial(cone_beam, "fixed", (0, 0, 0)), 0.5),
    "moving cone beam": (partial(cone_beam, "moving", (0, 0, 0)), 0.5),
    "fixed cone beam, wrong origin": (partial(cone_beam, "fixed", (150, -90, 400)), 0.5),
    "moving cone beam, wrong origin": (partial(cone_beam, "moving", (-40, 30, 60)), 0.5),
}


def rise_mm(
    name: str,
    clean: LandmarkCase,
    clean_transform: sitk.Transform,
    register: Callable[..., sitk.Transform],
) -> float:
    """Return how much a distortion raises the mean TRE, on the landmarks that both scans hold."""
    case = DISTORTIONS[name][0](clean)
    errors = case.errors(register(case.fixed, case.moving)) / (
        MOUSE_SCALE if name == "mouse" else 1
    )
    return float((errors - clean.errors(clean_transform))[seen_by_both(case)].mean())
