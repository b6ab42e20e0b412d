"""A breathing thorax on CT, drawn from formulas, with motion that is known exactly."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from adagradreg.core.geometry import Array
from adagradreg.core.landmarks import Landmarks

_EXTENT_MM = np.array([330.0, 240.0, 290.0])
_LANDMARKS = 40


@dataclass(frozen=True)
class Phantom:
    fixed: sitk.Image
    """Breathed in."""
    moving: sitk.Image
    """Breathed out."""
    fixed_landmarks: Landmarks
    moving_landmarks: Landmarks


def make_phantom(voxel_mm: float = 2.5) -> Phantom:
    random = np.random.default_rng(2021)
    vessels_lps, radii_mm, forks_lps = _vessel_tree(random)
    forks_lps = forks_lps[np.linspace(0, len(forks_lps) - 1, _LANDMARKS).astype(int)]
    names = tuple(f"L{number}" for number in range(1, _LANDMARKS + 1))
    return Phantom(
        _scan(voxel_mm, 0, vessels_lps, radii_mm, random),
        _scan(voxel_mm, 1, breathed_out(vessels_lps), radii_mm, random),
        Landmarks(forks_lps, names),
        Landmarks(breathed_out(forks_lps), names),
    )


def breathed_out(points_lps: Array) -> Array:
    """Return where points of the fixed image lie in the moving image."""
    moved = points_lps
    for _ in range(60):
        moved = points_lps - np.stack(_to_inhale(*moved.T), axis=1)
    return moved


def _to_inhale(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
    """Return the shift of tissue on breathing in: the diaphragm sinks, and the chest widens."""
    inside_ribs = _step(0.95 - np.hypot(x / 132, (y + 4) / 88), 0.08)
    low = _step(10 - z, 45)
    sinking = 22 * inside_ribs * low * (1 + 0.25 * y / 80 + 0.15 * np.sin(x / 45))
    return 0.02 * x * low, -6 * _step(-y, 35) * (0.5 + 0.5 * low), -sinking


def _step(distance: Array, width: float) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(distance / (2 * width)))


def _ellipsoid(
    point: tuple[Array, ...], centre: tuple[float, ...], radii: tuple[float, ...]
) -> Array:
    """Return 1 inside and 0 outside, with an edge about a voxel wide."""
    reach = np.sqrt(sum(((p - c) / r) ** 2 for p, c, r in zip(point, centre, radii, strict=True)))
    return _step((1 - reach) * min(radii), 0.6)


def _heart(point: tuple[Array, ...]) -> Array:
    return _ellipsoid(point, (16, -26, -28), (52, 44, 54))


def _lungs(point: tuple[Array, ...]) -> Array:
    lungs = 0
    for side, dome_z in [(-1, -128), (1, -140)]:
        diaphragm = _ellipsoid(point, (side * 58, -12, dome_z), (85, 88, 68))
        lungs = lungs + _ellipsoid(point, (side * 66, 0, -35), (54, 72, 155)) * (1 - diaphragm)
    return np.asarray(lungs * (1 - _heart(point)) * _step(point[2] + 112, 0.6))


def _vessel_tree(random: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return points along the vessels, the radius at each, and the forks."""
    growing = [
        (np.array([side * 32.0, 14, 22]), np.array([side, front, up]), 0)
        for side in (-1, 1)
        for front, up in [(0, 1.4), (-0.9, 0.2), (0.8, 0.2), (0.5, -1.4), (-0.2, -0.9)]
    ]
    points, radii_mm, forks = [], [], []
    while growing:
        start, heading, generation = growing.pop()
        heading = heading / np.linalg.norm(heading)
        length_mm = 30 * 0.87**generation
        end = start + length_mm * heading
        if generation > 0 and _lungs(tuple(end)) < 0.99:
            continue
        points.append(np.linspace(start, end, round(length_mm), endpoint=False))
        radii_mm += [2.6 * 0.82**generation] * round(length_mm)
        if generation < 6:
            if 1 <= generation <= 4:
                forks.append(end)
            aside = np.cross(heading, random.normal(size=3))
            aside *= 0.75 / np.linalg.norm(aside)
            growing += [(end, heading + sign * aside, generation + 1) for sign in (-1, 1)]
    return np.concatenate(points), np.array(radii_mm), np.array(forks)


def _scan(
    voxel_mm: float,
    exhaled: float,
    vessels_lps: Array,
    radii_mm: Array,
    random: np.random.Generator,
) -> sitk.Image:
    size = np.round(_EXTENT_MM / voxel_mm).astype(int)
    origin = -(size - 1) / 2 * voxel_mm
    axes = [
        (o + voxel_mm * np.arange(n)).astype(np.float32) for o, n in zip(origin, size, strict=True)
    ]
    rest = np.meshgrid(*axes, indexing="ij", sparse=True)
    x, y, z = point = tuple(p + exhaled * d for p, d in zip(rest, _to_inhale(*rest), strict=True))

    hu = -1000 + 900 * _ellipsoid(point, (0, 0, -60), (156, 108, 420))
    hu += 140 * _ellipsoid(point, (0, 0, -60), (145, 97, 400)) + 60 * _heart(point)
    cage = np.sqrt((x / 135) ** 2 + (y / 88) ** 2 + ((z + 60) / 330) ** 2)
    hu += 550 * _step(0.035 - abs(cage - 1), 0.006) * _step(np.sin((z - 0.3 * y) / 4.4) - 0.4, 0.12)
    hu += 450 * _step(15 - np.hypot(x, y - 64), 0.6) * _step(np.sin(z / 4.4) + 0.8, 0.12)
    # Each millimetre of vessel adds its volume to the eight voxels around it.
    filled, index = np.zeros(size), (vessels_lps - origin) / voxel_mm
    for corner in np.ndindex(2, 2, 2):
        voxel = np.floor(index).astype(int) + corner
        share = (1 - np.abs(index - voxel)).prod(axis=1)
        np.add.at(filled, tuple(voxel.T), share * np.pi * radii_mm**2 / voxel_mm**3)
    filled = ndimage.gaussian_filter(filled, 1.2 / voxel_mm).clip(max=1)
    hu += _lungs(point) * (1 - filled) * (-880 + 40 * exhaled - hu)

    hu += random.normal(0, 10, size)
    image = sitk.GetImageFromArray(hu.T.round().astype(np.int16))
    image.SetSpacing([voxel_mm] * 3)
    image.SetOrigin(origin.tolist())
    return image
