"""Mean squared difference, for two images with the same intensities."""

import torch
from torch import Tensor

from adagradreg.numerics.metrics.base import Metric


class MeanSquaredDifference(Metric):
    regularizer_weight = 0.0025
    is_pointwise = True

    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        difference = warped - self.fixed
        gradient = self.share.mul_(difference).mul_(2)
        return torch.dot(gradient.flatten(), difference.flatten()) / 2, gradient
