"""L-BFGS, one update an iteration. It decides on the host, so it waits for a GPU at each step."""

from collections import deque

from torch import Tensor

from adagradreg.numerics.optimizers.base import Optimizer
from adagradreg.numerics.problem import Problem

HISTORY = 10
_MIN_CURVATURE = 1e-10
_TRIALS = 3


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a.flatten() @ b.flatten())


class Lbfgs(Optimizer):
    """With a given step size it steps as `torch.optim.LBFGS` does; without, it searches a line."""

    def prepare(self, parameters: Tensor) -> None:
        self._pairs: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=HISTORY)
        self._here: tuple[Tensor, Tensor] | None = None

    def direction(self, gradient: Tensor, parameters: Tensor) -> Tensor:
        direction, shares = gradient.clone(), []
        for moved, turned, curvature in reversed(self._pairs):
            shares.append(_dot(moved, direction) / curvature)
            direction.sub_(turned, alpha=shares[-1])
        if self._pairs:
            _, turned, curvature = self._pairs[-1]
            direction *= curvature / _dot(turned, turned)
        for (moved, turned, curvature), share in zip(self._pairs, reversed(shares), strict=True):
            direction.add_(moved, alpha=share - _dot(turned, direction) / curvature)
        return direction

    def step(self, parameters: Tensor, problem: Problem) -> Tensor:
        # Both gradients of a pair must come from the same samples.
        loss, gradient = (
            problem(parameters) if self._here is None or problem.is_sampled else self._here
        )
        self.count += 1
        direction = self.direction(gradient, parameters)
        if self.step_size is None:
            farthest = self.delta_mm / problem.spread_mm(direction)
            gain = farthest.clamp(max=1) if self._pairs else farthest
        else:
            gain = (
                self.step_size
                if self.count > 1
                else self.step_size / gradient.abs().sum().clamp(min=1)
            )
        for _ in range(_TRIALS):
            self.gain, moved = gain, -gain * direction
            self._here = problem(parameters + moved)
            if self.step_size is not None or self._here[0] < loss:
                break
            gain = gain / 4
        assert self._here is not None
        parameters += moved
        turned = self._here[1] - gradient
        if (curvature := _dot(moved, turned)) > _MIN_CURVATURE:
            self._pairs.append((moved, turned, curvature))
        return loss
