"""Filters that act on each of the last three axes in turn, as small matrix products."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from adagradreg.numerics import kernels
from adagradreg.numerics.device import new_buffer

# Below this, a dense product is over before a kernel has started.
_BANDED_VOXELS = 30_000


class Filter:
    """Multiplies each axis of a (C, Z, Y, X) tensor by its (new, old) matrix; None skips one."""

    def __init__(self, matrices: Sequence[Tensor | None]) -> None:
        self._matrices = z, y, _ = matrices
        self._banded = None
        voxels = math.prod(max(matrix.shape) for matrix in matrices if matrix is not None)
        if y is not None and voxels > _BANDED_VOXELS and kernels.can_handle(y):
            from adagradreg.numerics.kernels.banded import BandedPair

            self._banded = BandedPair(z, y)

    def transposed(self) -> "Filter":
        return Filter([None if m is None else m.T.contiguous() for m in self._matrices])

    def __call__(self, volume: Tensor, out: Tensor | None = None) -> Tensor:
        z, y, x = self._matrices
        steps = [(dim, m) for dim, m in [(3, x), (2, y), (1, z)] if m is not None]
        if self._banded is not None and z is not None:
            steps = steps[:-1]
        # Dense, the fastest axis is the cheapest, so it gets the larger end of the job.
        # Beside the banded kernel it is the dearest, and gets the smaller.
        grows = any(matrix.shape[0] > matrix.shape[1] for _, matrix in steps)
        if grows != (self._banded is not None):
            steps.reverse()
        for number, (dim, matrix) in enumerate(steps, 1):
            volume = self._along(volume, dim, matrix, out if number == len(steps) else None)
        return volume

    def _along(self, volume: Tensor, dim: int, matrix: Tensor, out: Tensor | None) -> Tensor:
        shape = list(volume.shape)
        old, shape[dim] = shape[dim], len(matrix)
        banded = self._banded if dim == 2 else None
        if banded is not None:
            shape[1] = banded.planes or shape[1]
        if out is None:
            out = new_buffer(volume, *shape)
        if banded is not None:
            banded.apply(volume, out)
        elif dim == 3:
            torch.mm(volume.reshape(-1, old), matrix.T, out=out.view(-1, len(matrix)))
        else:
            rows = volume.reshape(volume.shape[:dim].numel(), old, -1)
            torch.bmm(
                matrix.expand(len(rows), -1, -1), rows, out=out.view(len(rows), len(matrix), -1)
            )
        return out


def apply(volume: Tensor, matrices: Sequence[Tensor | None]) -> Tensor:
    return Filter(matrices)(volume)


def gaussian(centres: Tensor, length: int, sigma: float) -> Tensor:
    """Return rows of Gaussian weights over `length` voxels, each summing to 1."""
    distance = (torch.arange(length).to(centres) - centres[:, None]) / sigma
    # Cut off, since the far tail would be denormal numbers, which are slow to multiply.
    weights = torch.exp(-0.5 * distance.clamp(-4, 4) ** 2) * (distance.abs() < 3.5)
    return weights / weights.sum(dim=1, keepdim=True)


def resampling(positions: Tensor, length: int, sigma: float) -> Tensor:
    """Return the matrix that smooths by `sigma` voxels, then interpolates at `positions`."""
    positions = positions.clamp(0, length - 1)
    if sigma > 0.6:
        return gaussian(positions, length, sigma)
    # A narrow Gaussian cannot interpolate: it would snap to the nearest voxel.
    index = torch.arange(length).to(positions)
    tent = (1 - (index - positions[:, None]).abs()).clamp(min=0)
    return tent @ gaussian(index, length, sigma) if sigma > 0.2 else tent


def smoothing(like: Tensor, sigma: float) -> Filter:
    return Filter([gaussian(torch.arange(n).double(), n, sigma).to(like) for n in like.shape[1:]])
