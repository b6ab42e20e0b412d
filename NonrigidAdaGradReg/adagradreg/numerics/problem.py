"""An objective as an optimizer sees it: in its own units, and sampled if the user asks."""

import math

import numpy as np
import torch
from torch import Tensor

from adagradreg.numerics.device import as_tensor
from adagradreg.numerics.model import JacobianNorms
from adagradreg.numerics.objective import Objective

# As in elastix, this many evenly spread voxels stand for all when a sampled run needs "exact".
_EXACT_VOXELS = 100_000


class Problem:
    """Loss and gradient are multiplied by `scale`: by default one over the first gradient's RMS,
    so that no epsilon depends on the size of the loss. A parameter of 1 is `unit_mm`."""

    def __init__(
        self,
        objective: Objective,
        samples: int = 0,
        seed: int = 0,
        scale: float | None = None,
        unit_mm: Tensor | None = None,
    ) -> None:
        self._whole, self._samples, self.unit_mm = objective, samples, unit_mm
        self._random = np.random.default_rng(seed)
        self.is_sampled = objective.metric.is_pointwise and 0 < samples < math.prod(objective.shape)
        self._exact = objective
        if self.is_sampled:
            self._exact = objective.on(self._lattice(max(samples, _EXACT_VOXELS), jitter=False))
        self.current = self._exact
        self._normalise = scale is None
        self.scale: Tensor | float = scale or 1.0

    def _lattice(self, count: int, jitter: bool) -> list[Tensor]:
        """Return voxel indices along each axis, one from each of several equal stretches."""
        shape = np.array(self._whole.shape)
        counts = np.clip(np.round(shape * np.cbrt(count / shape.prod())), 2, shape).astype(int)
        return [
            as_tensor(
                ((np.arange(n) + (self._random.random(n) if jitter else 0.5)) * length / n).astype(
                    np.int64
                )
            )
            for n, length in zip(counts, shape, strict=True)
        ]

    def draw(self) -> None:
        """Take fresh samples. Every voxel is equally likely, so the gradient has no bias."""
        if self.is_sampled:
            self.current = self._whole.on(self._lattice(self._samples, jitter=True))

    def __call__(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        return self._evaluate(self.current, parameters)

    def exact_gradient(self, parameters: Tensor) -> Tensor:
        return self._evaluate(self._exact, parameters)[1]

    def _evaluate(self, objective: Objective, parameters: Tensor) -> tuple[Tensor, Tensor]:
        loss, gradient = objective(self._in_mm(parameters))
        gradient = self._in_mm(gradient)
        if self._normalise:
            # In float64: the squares of very small gradients would vanish.
            rms = gradient.double().square().mean().sqrt().to(gradient)
            self.scale, self._normalise = 1 / torch.where(rms > 0, rms, 1), False
        return loss * self.scale, gradient.mul_(self.scale)

    def _in_mm(self, parameters: Tensor) -> Tensor:
        return parameters if self.unit_mm is None else parameters * self.unit_mm

    def spread_mm(self, change: Tensor) -> Tensor:
        """Return the mean plus two SD of the voxel displacement that a change would make."""
        z, y, x = self._exact.model.field(self._in_mm(change))
        lengths = z.mul_(z).addcmul_(y, y).addcmul_(x, x).sqrt_()
        mean = lengths.mean()
        variance = lengths.sub_(mean).square_().sum() / (lengths.numel() - 1)
        return torch.clamp(mean + 2 * variance.sqrt(), min=1e-20)

    def jacobian(self) -> JacobianNorms:
        return self._exact.model.norms()

    def noise(self, like: Tensor) -> Tensor:
        return as_tensor(self._random.standard_normal(tuple(like.shape), np.float32)).to(like)
