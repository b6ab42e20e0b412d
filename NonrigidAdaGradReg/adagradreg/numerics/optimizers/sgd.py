"""Plain gradient descent (AboArab et al. 2021, eq. 5)."""

import torch
from torch import Tensor

from adagradreg.numerics.optimizers.base import Optimizer

_OVERSHOOT_COSINE = -0.3
_MAX_GROWTH = 2


class Sgd(Optimizer):
    """An estimated step size is right for the first gradient only. Near an optimum the next one
    is larger, and the rule would diverge. So, outside the papers' recipes, an estimated step
    is halved after each overshoot, and no update grows past twice the first."""

    def prepare(self, parameters: Tensor) -> None:
        self.guarded = self.step_size is None and self.settings.recipe == "auto"
        self.previous: Tensor | None = None
        self._damping = parameters.new_ones(())

    def direction(self, gradient: Tensor, parameters: Tensor) -> Tensor:
        previous, self.previous = self.previous, gradient
        if not self.guarded:
            return gradient
        peak = gradient.abs().max().clamp(min=1e-20)
        if previous is None:
            self._largest = _MAX_GROWTH * peak
            return gradient
        cosine = torch.cosine_similarity(gradient.flatten(), previous.flatten(), dim=0)
        self._damping = torch.where(cosine < _OVERSHOOT_COSINE, self._damping / 2, self._damping)
        return gradient * torch.minimum(self._damping, self._largest / peak)
