"""Diffusion: the squared slope of the displacement."""

import torch
from torch import Tensor

from adagradreg.numerics.regularizers.base import Regularizer

# At this slope it pulls as hard as total variation, so that one stiffness serves both.
TYPICAL_SLOPE = 0.25


class Diffusion(Regularizer):
    def density(self, squared_slope: Tensor) -> tuple[Tensor, Tensor]:
        factor = 0.5 / TYPICAL_SLOPE
        return squared_slope * factor, torch.full_like(squared_slope, factor)
