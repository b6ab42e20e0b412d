"""Named parts of an image: a label, a segment or a box."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from adagradreg.core.geometry import Array, Grid, affine, transformed

_BOX_VOXELS_ACROSS = 64


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    voxels: Array
    """True inside."""
    grid: Grid
    value: int | None = None
    """Its value in the label map that it came from."""
    reading: str = ""
    """How that was read, where there was a choice."""

    @classmethod
    def box(cls, name: str, centre_lps: Array, sides_lps: Array) -> Self:
        """The columns of `sides_lps` are the box's three edges."""
        steps, shape = sides_lps / _BOX_VOXELS_ACROSS, (_BOX_VOXELS_ACROSS,) * 3
        origin = centre_lps - (sides_lps - steps).sum(axis=1) / 2
        return cls(
            name, np.ones(shape, bool), Grid.from_matrix(affine(steps[:, ::-1], origin), shape)
        )

    @property
    def volume_ml(self) -> float:
        return np.count_nonzero(self.voxels) * self.grid.voxel_ml

    def cropped(self) -> Self:
        """Return the same structure on no more voxels than it needs. It must not be empty."""
        used = [np.flatnonzero(self.voxels.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        cut = tuple(slice(int(along[0]), int(along[-1]) + 1) for along in used)
        return replace(self, voxels=self.voxels[cut].copy(), grid=self.grid.part(cut))

    def contains(self, points_lps: Array) -> Array:
        inside = self.grid.contains(points_lps)
        index = self.grid.nearest_voxels(points_lps[inside])
        inside[inside] = self.voxels[index]
        return inside

    def points_lps(self, most: int) -> Array:
        """Return the centres of its voxels: all of them, or `most` at random."""
        flat = np.flatnonzero(self.voxels)
        if len(flat) > most:
            flat = flat[np.random.default_rng(0).integers(len(flat), size=most)]
        index = np.stack(np.unravel_index(flat, self.voxels.shape), axis=1)
        return transformed(self.grid.array_index_to_lps, index)
