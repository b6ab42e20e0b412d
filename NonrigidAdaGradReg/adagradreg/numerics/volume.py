"""An image as tensors: values, where they are valid, and where they lie."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array, Box
from adagradreg.numerics import separable
from adagradreg.numerics.device import new_buffer
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.sampler import make_sampler

# Invalid voxels keep a trace of weight, so that a weighted mean is defined everywhere.
MIN_COVERAGE = 1e-3
TRUST_SLOPE, TRUST_OFFSET = 2.5, 1.5
_SIGMA_VOXELS = 0.5


@dataclass(frozen=True)
class Volume:
    values: Tensor
    """Shaped (channels, *lattice.shape)."""
    coverage: Tensor | None
    """The share of each voxel that the scanner saw, shaped (1, *lattice.shape); None for all."""
    lattice: Lattice
    is_flat: bool = False
    """It is one slice, given twice along the first axis. Nothing moves along that."""

    def weight(self) -> Tensor:
        """Return how far each voxel can be trusted, from 0 to 1."""
        return torch.ones_like(self.values[:1]) if self.coverage is None else trust(self.coverage)

    def to(self, device: torch.device) -> "Volume":
        coverage = None if self.coverage is None else self.coverage.to(device)
        return Volume(self.values.to(device), coverage, self.lattice, self.is_flat)

    def cropped(self, box: Box) -> "Volume":
        slices = self.lattice.slices(box)
        index = (slice(None), *slices)
        coverage = None if self.coverage is None else self.coverage[index].contiguous()
        return Volume(
            self.values[index].contiguous(), coverage, self.lattice.part(slices), self.is_flat
        )

    def shrunk(self, voxel_mm: float | Array, density: int = 1) -> "Volume":
        """Return the next level of a Gaussian pyramid, in which padding has no weight."""
        lattice, matrices = shrinking(self.lattice, voxel_mm, self.values, density)
        if all(matrix is None for matrix in matrices):
            return self
        return self._filtered(lattice, matrices)

    def blurred(self, sigma_mm: float) -> "Volume":
        own = self.lattice
        axes = zip(own.indices_in(own), (sigma_mm / own.spacing_mm).tolist(), strict=True)
        return self._filtered(
            own, [separable.gaussian(i, len(i), sigma).to(self.values) for i, sigma in axes]
        )

    def _filtered(self, lattice: Lattice, matrices: Sequence[Tensor | None]) -> "Volume":
        smooth = separable.Filter(matrices)
        if self.coverage is None:
            return Volume(smooth(self.values), None, lattice, self.is_flat)
        coverage = smooth(self.coverage)
        return Volume(
            smooth(
                torch.mul(
                    self.values, self.coverage, out=new_buffer(self.values, *self.values.shape)
                )
            ).div_(coverage),
            coverage,
            lattice,
            self.is_flat,
        )

    def resampled(self, lattice: Lattice, to_own_frame: Array) -> "Volume":
        """Return the values on a lattice of another frame."""
        to_index = self.lattice.mm_to_index @ to_own_frame
        coverage = torch.ones_like(self.values[:1]) if self.coverage is None else self.coverage
        sampler = make_sampler(
            torch.cat([self.values, coverage]), lattice.axes_mm(), to_index, with_slopes=False
        )
        sampled, inside = sampler.sample(self.values.new_zeros(3, *lattice.shape))
        return Volume(
            sampled[:-1], (sampled[-1:] * inside).clamp_(min=MIN_COVERAGE), lattice, self.is_flat
        )


def trust(coverage: Tensor) -> Tensor:
    """Turn coverage into a weight that is zero wherever a voxel is mostly padding."""
    return (coverage * TRUST_SLOPE).sub_(TRUST_OFFSET).clamp_(0, 1)


def shrinking(
    source: Lattice, voxel_mm: float | Array, like: Tensor, density: int = 1
) -> tuple[Lattice, list[Tensor | None]]:
    """Return a lattice with voxels of about `voxel_mm`, and the matrices that lead to it.

    An axis that is about that coarse already is left alone: resampling would only blur it.
    A `density` of 2 smooths as much but keeps twice the points, for sharper interpolation.
    """
    kept = voxel_mm < 1.1 * source.spacing_mm
    lattice = Lattice.filling(source.box, np.where(kept, source.spacing_mm, voxel_mm))
    ratios = np.maximum(lattice.spacing_mm / source.spacing_mm, 1)
    if density > 1:
        lattice = Lattice.filling(
            source.box, np.maximum(lattice.spacing_mm / density, source.spacing_mm)
        )
    sigmas = _SIGMA_VOXELS * np.sqrt(ratios**2 - 1)
    return lattice, [
        None if keep else separable.resampling(positions, length, sigma).to(like)
        for keep, positions, length, sigma in zip(
            kept, lattice.indices_in(source), source.shape, sigmas.tolist(), strict=True
        )
    ]
