"""Adaptive stochastic gradient descent (Qiao et al. 2014, eq. 2), with elastix's gain."""

import time

import torch
from torch import Tensor

from adagradreg.numerics.optimizers.estimators import A, Decay, estimate
from adagradreg.numerics.optimizers.sgd import Sgd
from adagradreg.numerics.problem import Problem


class Asgd(Sgd):
    """The gain is a / (A + t + 1). The time t runs on where gradients oppose, and back where they
    agree. A given step size is the first gain."""

    def prepare(self, parameters: Tensor) -> None:
        super().prepare(parameters)
        self.decay = None if self.step_size is None else Decay(self.step_size * (A + 1))
        self._time = parameters.new_zeros(())

    def step(self, parameters: Tensor, problem: Problem) -> Tensor:
        # Estimating draws samples too, so it comes before this iteration's gradient.
        if self.decay is None:
            began = time.perf_counter()
            self.decay = estimate(self.settings.estimator, problem, parameters, self.delta_mm)
            self.estimation_seconds = time.perf_counter() - began
        loss, gradient = problem(parameters)
        self.gain = self.decay.a / (A + self._time + 1)
        previous = self.previous
        parameters.addcmul_(self.direction(gradient, parameters), self.gain, value=-1)
        if previous is not None:
            opposition = -torch.dot(gradient.flatten(), previous.flatten())
            self._time = (self._time + self.decay.sigmoid(opposition)).clamp(min=0)
        return loss
