"""AdaGrad (AboArab et al. 2021, eq. 8), with heavy-ball momentum on the scaled step."""

import torch
from torch import Tensor

from adagradreg.numerics.optimizers.base import LossAndGradient

# Outside the root, as in torch.optim, and far below the gradients of a registration.
EPSILON = 1e-20


class AdaGrad:
    def __init__(self, parameters: Tensor, step_mm: float, momentum: float) -> None:
        self._step_mm, self._momentum = step_mm, momentum
        self._squares = torch.zeros_like(parameters)
        self._velocity = torch.zeros_like(parameters)

    def step(self, parameters: Tensor, objective: LossAndGradient) -> Tensor:
        loss, gradient = objective(parameters)
        self._squares.addcmul_(gradient, gradient)
        self._velocity.mul_(self._momentum).addcdiv_(gradient, self._squares.sqrt().add_(EPSILON))
        parameters.sub_(self._velocity, alpha=self._step_mm)
        return loss
