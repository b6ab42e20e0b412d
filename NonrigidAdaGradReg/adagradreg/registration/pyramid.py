"""Gaussian pyramids, built on demand."""

import torch

from adagradreg.numerics.volume import Volume


class Pyramid:
    def __init__(self, finest: Volume, base_mm: float) -> None:
        self.finest, self.base_mm = finest, base_mm
        self._levels = {base_mm: finest}
        self._dense: dict[float, Volume] = {}

    def to(self, device: torch.device) -> "Pyramid":
        if self.finest.values.device.type == device.type:
            return self
        return Pyramid(self.finest.to(device), self.base_mm)

    def at(self, voxel_mm: float) -> Volume:
        if voxel_mm not in self._levels:
            self._levels[voxel_mm] = self._source(voxel_mm).shrunk(voxel_mm)
        return self._levels[voxel_mm]

    def dense_at(self, voxel_mm: float) -> Volume:
        """Return a level to interpolate in. On a sparse one, that would blur it half way between
        voxels, and so draw the result to the voxel grid."""
        if voxel_mm not in self._dense:
            self._dense[voxel_mm] = self._source(voxel_mm).shrunk(voxel_mm, density=2)
        return self._dense[voxel_mm]

    def _source(self, voxel_mm: float) -> Volume:
        # A source near the target's size would add the blur of a second interpolation.
        coarse = voxel_mm >= 4 * self.base_mm
        return self.at(2 * self.base_mm if coarse else self.base_mm)
