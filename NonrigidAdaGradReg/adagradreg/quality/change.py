"""Finding compact objects that grew, shrank, appeared or went.

A spline hides such a change by squeezing the object to fit. Through a smoothed copy of the spline
it shows again, as a difference that stands out in every direction, as no misaligned edge does.
A faint object shows better in the squeeze itself.
"""

import itertools

import numpy as np
import torch
from torch import Tensor

from adagradreg.numerics import separable
from adagradreg.numerics.device import as_tensor
from adagradreg.quality.doubt import BLOCK_VOXELS

FIELD_SIGMA_VOXELS = 3.5
_SIGMA_VOXELS = 1.0
_RING_VOXELS = 4
# In the images' normalised range. The smaller is enough in even surroundings.
_SURE_CONTRAST, _LEAST_CONTRAST = 0.105, 0.015
_OVER_TEXTURE = 6
_LEAST_LOG_SQUEEZE, _SURE_LOG_SQUEEZE = 0.5, 0.9
_MIN_SEEN = 0.9


class _Spots:
    """Voxels at which a map stands out by `least` from both sides, in all 13 directions."""

    def __init__(self, values: Tensor, seen: Tensor, least: float) -> None:
        directions = np.array([d for d in itertools.product((-1, 0, 1), repeat=3) if d > (0, 0, 0)])
        offsets = np.round(_RING_VOXELS * directions / np.linalg.norm(directions, axis=1)[:, None])
        self._ring = as_tensor(offsets.astype(np.int64) @ values.stride()).to(values.device)[
            :, None
        ]
        inner = torch.zeros_like(seen)
        inner[(slice(_RING_VOXELS, -_RING_VOXELS),) * 3] = True
        self.flat = (inner & seen & (values.abs() > least / 2)).flatten().nonzero()[:, 0]
        self.sign = values.take(self.flat).sign()
        strength = self.prominence(values)
        kept = strength > least
        self.flat, self.sign, self.strength = self.flat[kept], self.sign[kept], strength[kept]

    def prominence(self, values: Tensor) -> Tensor:
        sides = values.take(self.flat + self._ring).add_(values.take(self.flat - self._ring))
        return (values.take(self.flat) - sides / 2).mul_(self.sign).amin(dim=0)

    def spread(self, values: Tensor) -> Tensor:
        """Return the SD on the ring around each."""
        around = values.take(self.flat + torch.cat([self._ring, -self._ring]))
        return (around - around.mean(dim=0)).square_().mean(dim=0).sqrt_()


def find_change(pair: Tensor, weight: Tensor, log_jacobian: Tensor, blocks: torch.Size) -> Tensor:
    """Return each block's strongest change, as a multiple of what counts as one."""
    smooth = separable.smoothing(pair, _SIGMA_VOXELS)
    fixed, warped, seen, logs = smooth(torch.cat([pair, weight, log_jacobian]))
    seen = seen > _MIN_SEEN

    spots = _Spots(fixed - warped, seen, _LEAST_CONTRAST)
    # Either the image with more has a bright object there, or the other has a dark one.
    in_fixed, in_warped = (spots.strength.minimum(spots.prominence(v)) for v in (fixed, -warped))
    bright, dark = (
        in_fixed.where(spots.sign > 0, in_warped),
        in_warped.where(spots.sign > 0, in_fixed),
    )
    clutter = _LEAST_CONTRAST + _OVER_TEXTURE * spots.spread(fixed).maximum(spots.spread(warped))
    # Gas comes and goes, so a dark object counts only in even surroundings.
    differing = torch.maximum(bright / clutter.clamp(max=_SURE_CONTRAST), dark / clutter)

    squeezed = _Spots(logs, seen, _LEAST_LOG_SQUEEZE / 2)
    distinct = squeezed.prominence(fixed).maximum(squeezed.prominence(-fixed))
    clutter = _LEAST_CONTRAST + _OVER_TEXTURE * squeezed.spread(fixed)
    erased = torch.minimum(squeezed.strength / _LEAST_LOG_SQUEEZE, distinct / clutter)
    erased = erased.maximum(squeezed.strength / _SURE_LOG_SQUEEZE)

    flat, (_, height, width) = torch.cat([spots.flat, squeezed.flat]), fixed.shape
    # Not torch.unravel_index, which takes half a second to import sympy.
    index = flat // (height * width), flat // width % height, flat % width
    z, y, x = (along // BLOCK_VOXELS for along in index)
    found: Tensor = fixed.new_zeros(blocks.numel())
    found.scatter_reduce_(
        0, (z * blocks[1] + y) * blocks[2] + x, torch.cat([differing, erased]), "amax"
    )
    return found.view(blocks)
