"""Evenly spaced points along the three axes of a frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array, Box, Grid, affine, transformed


@dataclass(frozen=True)
class Lattice:
    first_mm: Array
    spacing_mm: Array
    shape: tuple[int, ...]

    @classmethod
    def centred(cls, centre_mm: Array, spacing_mm: Array, shape: Array) -> Self:
        return cls(
            centre_mm - spacing_mm * (shape - 1) / 2, spacing_mm, tuple(int(n) for n in shape)
        )

    @classmethod
    def of(cls, grid: Grid) -> Self:
        """Return a grid's voxels in its own frame."""
        return cls(np.zeros(3), np.array(grid.spacing[::-1]), tuple(grid.size[::-1]))

    @classmethod
    def filling(cls, box: Box, spacing_mm: Array) -> Self:
        """Return voxels that fill the box: at least two on each axis, to interpolate between."""
        spacing_mm = np.minimum(spacing_mm, box.extent_mm / 2)
        return cls.centred(box.centre_mm, spacing_mm, np.round(box.extent_mm / spacing_mm))

    @property
    def box(self) -> Box:
        """The space that the points fill as voxels."""
        low_mm = self.first_mm - self.spacing_mm / 2
        return Box(low_mm, low_mm + self.spacing_mm * self.shape)

    @property
    def mm_to_index(self) -> Array:
        return affine(np.diag(1 / self.spacing_mm), -self.first_mm / self.spacing_mm)

    def axes_mm(self) -> list[Tensor]:
        """Return the coordinates along each axis, in float64 on the host."""
        return [
            first + spacing * torch.arange(count, dtype=torch.float64)
            for first, spacing, count in zip(
                self.first_mm.tolist(), self.spacing_mm.tolist(), self.shape, strict=True
            )
        ]

    def points(self, like: Tensor, matrix: Array | None = None) -> Tensor:
        """Return every point, mapped by a 4 x 4 matrix if one is given: (3, n)."""
        columns = torch.tensor(
            (np.eye(4) if matrix is None else matrix)[:3].tolist(), dtype=torch.float64
        )
        z, y, x = (columns[:, a, None] * axis for a, axis in enumerate(self.axes_mm()))
        in_plane = (y[:, :, None] + (x + columns[:, 3:])[:, None]).flatten(1)
        return (z.to(like)[:, :, None] + in_plane.to(like)[:, None]).flatten(1)

    def as_grid(self, frame_to_lps: Array) -> Grid:
        return Grid(
            self.shape[::-1],
            tuple(self.spacing_mm[::-1].tolist()),
            tuple(transformed(frame_to_lps, self.first_mm).tolist()),
            tuple(frame_to_lps[:3, 2::-1].ravel().tolist()),
        )

    def indices_in(self, other: "Lattice") -> list[Tensor]:
        """Return this lattice's coordinates along each axis, as indices of the other."""
        return [
            (axis - first) / spacing
            for axis, first, spacing in zip(
                self.axes_mm(), other.first_mm.tolist(), other.spacing_mm.tolist(), strict=True
            )
        ]

    def part(self, slices: tuple[slice, ...]) -> "Lattice":
        ranges = [range(count)[cut] for count, cut in zip(self.shape, slices, strict=True)]
        first_mm = self.first_mm + self.spacing_mm * [r.start for r in ranges]
        return Lattice(first_mm, self.spacing_mm, tuple(len(r) for r in ranges))

    def slices(self, box: Box) -> tuple[slice, ...]:
        """Return the points inside the box: at least two on each axis."""
        low = np.ceil((box.low_mm - self.first_mm) / self.spacing_mm)
        high = np.floor((box.high_mm - self.first_mm) / self.spacing_mm) + 1
        low = np.clip(low, 0, np.array(self.shape) - 2)
        high = np.clip(high, low + 2, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))
