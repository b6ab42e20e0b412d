"""Adam (Kingma and Ba, 2014)."""

import torch
from torch import Tensor

from adagradreg.numerics.optimizers.base import Optimizer

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Adam(Optimizer):
    def prepare(self, parameters: Tensor) -> None:
        self._mean, self._size = torch.zeros_like(parameters), torch.zeros_like(parameters)

    def mean(self, gradient: Tensor) -> Tensor:
        return torch.div(self._mean.lerp_(gradient, 1 - BETA_1), 1 - BETA_1**self.count)

    def size(self, gradient: Tensor) -> Tensor:
        self._size.lerp_(gradient.square(), 1 - BETA_2)
        return torch.div(self._size, 1 - BETA_2**self.count).sqrt_().add_(EPSILON)

    def direction(self, gradient: Tensor, parameters: Tensor) -> Tensor:
        return self.mean(gradient).div_(self.size(gradient))
