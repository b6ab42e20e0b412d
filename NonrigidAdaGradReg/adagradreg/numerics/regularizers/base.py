"""What the regularizers share: a function of the squared slope between neighbouring knots."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from adagradreg.core.geometry import Box
from adagradreg.numerics.lattice import Lattice


class Regularizer(ABC):
    """A penalty integrated over the knots, per unit volume of the region being registered."""

    def __init__(self, knots: Lattice, region: Box, weight: float) -> None:
        self._spacing_mm: list[float] = knots.spacing_mm.tolist()
        self._scale = weight * float((knots.spacing_mm / region.extent_mm).prod())

    @abstractmethod
    def density(self, squared_slope: Tensor) -> tuple[Tensor, Tensor]:
        """Return the penalty at each knot, and its derivative by the squared slope."""

    def __call__(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        steps = [coefficients.diff(dim=axis + 1) for axis in range(3)]
        squares = torch.zeros_like(coefficients)
        for dim, (step, spacing) in enumerate(zip(steps, self._spacing_mm, strict=True), 1):
            squares.narrow(dim, 0, step.shape[dim]).addcmul_(step, step, value=spacing**-2)
        density, d_squared = self.density(squares.sum(dim=0, keepdim=True))
        gradient = squares.zero_()
        for dim, (step, spacing) in enumerate(zip(steps, self._spacing_mm, strict=True), 1):
            count, scale = step.shape[dim], 2 * self._scale / spacing**2
            step *= d_squared.narrow(dim, 0, count)
            gradient.narrow(dim, 1, count).add_(step, alpha=scale)
            gradient.narrow(dim, 0, count).sub_(step, alpha=scale)
        return density.sum() * self._scale, gradient
