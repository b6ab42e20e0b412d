"""Overlap, surface distance and volume change of each structure."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from adagradreg.core.evidence import StructureMeasures
from adagradreg.core.geometry import Array, Grid, fitted_motion, transformed
from adagradreg.core.structures import Structure
from adagradreg.files.structures import image_of, painted
from adagradreg.numerics.isolation import isolated
from adagradreg.registration.mapping import Mapping
from adagradreg.registration.pinning import connected_parts
from adagradreg.registration.sampled_mapping import mapping_of
from adagradreg.registration.warping import nearest_through

_POINTS = 20_000
_WHOLLY_SEEN = 0.95


@isolated()
def measure_structures(
    transform: sitk.Transform,
    grids: tuple[Grid, Grid],
    fixed: Sequence[Structure],
    moving: Sequence[Structure],
) -> tuple[StructureMeasures, ...]:
    mapping = mapping_of(transform, torch.empty(0), grids[0])
    return tuple(_measured(mapping, grids, *both) for both in _paired(fixed, moving))


def _paired(
    fixed: Sequence[Structure], moving: Sequence[Structure]
) -> list[tuple[Structure | None, Structure | None]]:
    """Pair by name. A label map has only its values to pair by."""
    by_value = any(all(s.name == str(s.value) for s in side) for side in (fixed, moving))

    def key(structure: Structure) -> object:
        return structure.value if by_value else structure.name.strip().casefold()

    waiting: dict[object, list[Structure]] = {}
    for structure in moving:
        waiting.setdefault(key(structure), []).append(structure)
    pairs: list[tuple[Structure | None, Structure | None]] = [
        (own, waiting[key(own)].pop(0) if waiting.get(key(own)) else None) for own in fixed
    ]
    return pairs + [(None, other) for rest in waiting.values() for other in rest]


def _measured(
    mapping: Mapping, grids: tuple[Grid, Grid], own: Structure | None, other: Structure | None
) -> StructureMeasures:
    fixed_grid, moving_grid = grids
    present = [structure for structure in (own, other) if structure is not None]
    name = next((s.name for s in present if s.name != str(s.value)), present[0].name)
    places, seen, deformed = [], [], None
    if own is not None:
        places.append(own.points_lps(_POINTS))
        seen.append(moving_grid.contains(mapping.forward(places[-1])).mean())
        deformed = 100 * float(mapping.determinants(places[-1]).mean() - 1)
    if other is not None:
        places.append(mapping.located(other.points_lps(_POINTS)))
        seen.append(fixed_grid.contains(places[-1]).mean())
    measures = StructureMeasures(
        name,
        tuple(places[0].mean(axis=0).tolist()),
        own.volume_ml if own else None,
        other.volume_ml if other else None,
        deformed,
        partly_seen=bool(min(seen) < _WHOLLY_SEEN),
    )
    if own is None or other is None:
        return measures
    around = [own.grid.corners_lps(), places[1], mapping.located(_surface_lps(other)[::7])]
    margin = 4 + int(2 * mapping.locating_error_mm / min(fixed_grid.spacing))
    cut = fixed_grid.cut_around(np.vstack(around), margin)
    if not cut:
        return measures
    grid = fixed_grid.part(cut)
    a, b = painted([own], grid), nearest_through(mapping, image_of(other), grid).view(bool)[..., 0]
    if measures.partly_seen:
        a[a] = moving_grid.contains(mapping.forward(Structure(name, a, grid).points_lps(a.size)))
    if not (a.any() and b.any()):
        return measures
    surfaces = [_surface_lps(Structure(name, voxels, grid)) for voxels in (a, b)]
    there, back = (KDTree(to).query(start)[0] for start, to in (surfaces, surfaces[::-1]))
    return replace(
        measures,
        dice=2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b)),
        mean_distance_mm=float(np.concatenate([there, back]).mean()),
        hd95_mm=float(max(np.percentile(there, 95), np.percentile(back, 95))),
    )


def _surface_lps(structure: Structure) -> Array:
    # In a single slice, the surface is the outline.
    inner = ndimage.binary_erosion(structure.voxels.squeeze()).reshape(structure.voxels.shape)
    surface = structure.voxels & ~inner
    return replace(structure, voxels=surface).points_lps(surface.size)


@isolated()
def rigid_misses_mm(
    transform: sitk.Transform, fixed: Grid, structures: Sequence[Structure]
) -> dict[str, float]:
    """Return the 95th percentile of the distance from a rigid motion, in each worst body."""
    mapping, misses = mapping_of(transform, torch.empty(0), fixed), dict[str, float]()
    for structure in structures:
        for part in connected_parts(structure):
            points = part.points_lps(_POINTS)
            mapped = mapping.forward(points)
            rigidly = transformed(fitted_motion(points, mapped, "rigid"), points)
            miss_mm = float(np.percentile(np.linalg.norm(mapped - rigidly, axis=1), 95))
            misses[structure.name] = max(miss_mm, misses.get(structure.name, 0))
    return misses
