"""AdaGrad (AboArab et al. 2021, eq. 8), with heavy-ball momentum on the scaled step."""

import torch
from torch import Tensor

from adagradreg.numerics.optimizers.base import Optimizer

# Outside the root, as in torch.optim. Under it, as the paper prints, it would swamp the gradient.
EPSILON = 1e-10


class AdaGrad(Optimizer):
    def prepare(self, parameters: Tensor) -> None:
        self._squares, self._velocity = torch.zeros_like(parameters), torch.zeros_like(parameters)

    def direction(self, gradient: Tensor, parameters: Tensor) -> Tensor:
        root = self._squares.addcmul_(gradient, gradient).sqrt().add_(EPSILON)
        return self._velocity.mul_(self.settings.momentum).addcdiv_(gradient, root)
