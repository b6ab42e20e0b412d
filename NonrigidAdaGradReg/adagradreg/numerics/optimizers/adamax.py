"""Adamax: Adam under the infinity norm (Kingma and Ba, 2014, section 7.1)."""

import torch
from torch import Tensor

from adagradreg.numerics.optimizers.adam import BETA_2, EPSILON, Adam


class Adamax(Adam):
    def size(self, gradient: Tensor) -> Tensor:
        self._size = torch.maximum(self._size * BETA_2, gradient.abs().add_(EPSILON))
        return self._size
