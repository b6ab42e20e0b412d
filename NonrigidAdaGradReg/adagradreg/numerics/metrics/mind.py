"""MIND: how like each of its six neighbours a small patch is, whatever the contrast.

After Heinrich et al., Medical Image Analysis 16(7), 2012.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics import separable
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.metrics.base import Metric
from adagradreg.numerics.volume import Volume

# Past this squared distance the loss grows slowly: what only one image shows pulls little.
OUTLIER_DISTANCE = 0.4
_PATCH_SIGMA_VOXELS = 0.6
_VARIANCE_FLOOR = 1e-5
_MARGIN = 0.15


class Mind(Metric):
    """The mean of c log(1 + squared distance between descriptors / c)."""

    regularizer_weight = 0.06

    @staticmethod
    def prepare(fixed: Volume, moving: Volume, pose: Array) -> tuple[Volume, Volume, Array]:
        return describe(fixed), describe_around(fixed.lattice, moving, pose), np.eye(4)

    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        difference = warped - self.fixed
        growth = torch.ones_like(self.weight)
        for channel in difference:
            growth.addcmul_(channel, channel, value=1 / OUTLIER_DISTANCE)
        loss = OUTLIER_DISTANCE * growth.log().mul_(self.share).sum()
        return loss, difference.mul_(2 * self.share / growth)


def describe_around(lattice: Lattice, moving: Volume, pose: Array) -> Volume:
    """Describe `moving` on and around a lattice: descriptors compare only along the same axes."""
    rings = np.ceil(_MARGIN * lattice.box.side_mm / lattice.spacing_mm)
    wider = Lattice.centred(lattice.box.centre_mm, lattice.spacing_mm, 2 * rings + lattice.shape)
    return describe(moving.resampled(wider, pose))


def describe(volume: Volume) -> Volume:
    """Return six channels that sum to zero at each voxel, and vanish where the image is flat."""
    weight = volume.weight()[0]
    distances = volume.values.new_zeros(6, *volume.lattice.shape)
    seen = torch.zeros_like(distances)
    for axis, length in enumerate(volume.lattice.shape):
        both = weight.narrow(axis, 0, length - 1) * weight.narrow(axis, 1, length - 1)
        squared = volume.values[0].diff(dim=axis).square_().mul_(both)
        for side in (0, 1):
            distances[2 * axis + side].narrow(axis, side, length - 1).copy_(squared)
            seen[2 * axis + side].narrow(axis, side, length - 1).copy_(both)
    # Only differences between two valid voxels count, so the edge of a scan leaves no trace.
    patch = separable.smoothing(distances, _PATCH_SIGMA_VOXELS)
    distances = patch(distances).div_(patch(seen).clamp_(min=1e-6))
    channels = distances.div_(distances.mean(dim=0).add_(_VARIANCE_FLOOR)).neg_().exp_()
    return replace(volume, values=channels.sub_(channels.mean(dim=0)))
