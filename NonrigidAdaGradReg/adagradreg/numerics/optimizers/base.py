"""What every optimizer provides."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

LossAndGradient = Callable[[Tensor], tuple[Tensor, Tensor]]


class Optimizer(Protocol):
    def step(self, parameters: Tensor, objective: LossAndGradient) -> Tensor:
        """Update the parameters in place, and return the loss from before, still on the device."""
