"""What the optimizers share: a direction, scaled by a step size that is given or estimated."""

import time
from abc import ABC, abstractmethod

from torch import Tensor

from adagradreg.core.settings import Settings
from adagradreg.numerics.problem import Problem


class Optimizer(ABC):
    """Without a `step_size`, the first update moves the voxels by `delta_mm`, as their mean plus
    two SD (Qiao et al. 2014, eq. 8). Later updates keep that scale."""

    def __init__(
        self, parameters: Tensor, delta_mm: float, step_size: float | None, settings: Settings
    ) -> None:
        self.delta_mm, self.settings = delta_mm, settings
        self.step_size = None if step_size is None else parameters.new_full((), step_size)
        self.gain = parameters.new_zeros(()) if self.step_size is None else self.step_size
        """What the latest direction was multiplied by."""
        self.estimation_seconds = 0.0
        self.count = 0
        self.prepare(parameters)

    def prepare(self, parameters: Tensor) -> None:  # noqa: B027 - Not every rule has state.
        """Allocate the rule's state."""

    @abstractmethod
    def direction(self, gradient: Tensor, parameters: Tensor) -> Tensor:
        """Return what is to be subtracted, for a step size of 1. `count` is 1 the first time."""

    def step(self, parameters: Tensor, problem: Problem) -> Tensor:
        """Update the parameters in place, and return the loss from before, still on the device."""
        loss, gradient = problem(parameters)
        self.count += 1
        direction = self.direction(gradient, parameters)
        if self.step_size is None:
            began = time.perf_counter()
            self.gain = self.step_size = self.delta_mm / problem.spread_mm(direction)
            self.estimation_seconds = time.perf_counter() - began
        parameters.addcmul_(direction, self.step_size, value=-1)
        return loss
