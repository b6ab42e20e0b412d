"""RangerQH: quasi-hyperbolic Adam (Ma and Yarats, 2019) under Lookahead (Zhang et al., 2019)."""

from torch import Tensor

from adagradreg.numerics.optimizers.adam import Adam
from adagradreg.numerics.problem import Problem

NU = 0.7
LOOKAHEAD_STEPS, LOOKAHEAD_SHARE = 6, 0.5


class RangerQh(Adam):
    def prepare(self, parameters: Tensor) -> None:
        super().prepare(parameters)
        self._slow = parameters.clone()

    def mean(self, gradient: Tensor) -> Tensor:
        return gradient.lerp(super().mean(gradient), NU)

    def step(self, parameters: Tensor, problem: Problem) -> Tensor:
        loss = super().step(parameters, problem)
        if self.count % LOOKAHEAD_STEPS == 0:
            parameters.copy_(self._slow.lerp_(parameters, LOOKAHEAD_SHARE))
        return loss
