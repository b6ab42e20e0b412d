"""Cubic B-splines on a lattice of knots. Coefficients are (3, *knots.shape), in millimetres."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array, Box
from adagradreg.core.transforms import ZERO_RINGS
from adagradreg.numerics import separable
from adagradreg.numerics.device import new_buffer
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.model import JacobianNorms


def knots_over(box: Box, spacing_mm: Array) -> Lattice:
    """Return the fewest knots whose spline is complete over the box."""
    intervals = np.maximum(np.ceil(box.extent_mm / spacing_mm - 1e-6), 1)
    return Lattice.centred(box.centre_mm, spacing_mm, intervals + 3)


def basis(positions: Tensor, count: int) -> Tensor:
    """Return each of `count` knots' weight (columns) at positions given as knot indices (rows)."""
    distance = (positions[:, None] - torch.arange(count).to(positions)).abs()
    return ((2 - distance).clamp(min=0) ** 3 - 4 * (1 - distance).clamp(min=0) ** 3) / 6


def basis_slope(positions: Tensor, count: int) -> Tensor:
    offset = positions[:, None] - torch.arange(count).to(positions)
    distance = offset.abs()
    return offset.sign() * (
        2 * (1 - distance).clamp(min=0) ** 2 - (2 - distance).clamp(min=0) ** 2 / 2
    )


def refitted(coefficients: Tensor, old: Lattice, new: Lattice) -> Tensor:
    """Return the coefficients on `new` knots that best match the old spline, by least squares."""
    matrices = []
    for knots_as_old, old_count in zip(new.indices_in(old), old.shape, strict=True):
        count = len(knots_as_old)
        positions = torch.linspace(1, count - 2, 3 * count, dtype=torch.float64)
        as_old = knots_as_old[0] + positions * (knots_as_old[1] - knots_as_old[0])
        design, target = basis(positions, count), basis(as_old.clamp(1, old_count - 2), old_count)
        # Tying neighbours lightly keeps the barely used end knots from swinging.
        ties = 0.02 * torch.eye(count, dtype=torch.float64).diff(dim=0)
        fit = torch.linalg.solve(design.T @ design + ties.T @ ties, design.T @ target)
        matrices.append((fit * (fit.abs() > 1e-9)).to(coefficients))
    return separable.apply(coefficients, matrices)


def interpolating(values: Tensor) -> Tensor:
    """Return the coefficients whose spline passes through these values at its knots."""
    matrices = []
    for count in values.shape[1:]:
        design = basis(torch.arange(count, dtype=torch.float64), count)
        design[[0, -1]] = torch.eye(count, dtype=torch.float64)[[0, -1]]
        fit = torch.linalg.inv(design)
        matrices.append((fit * (fit.abs() > 1e-7)).to(values))
    return separable.apply(values, matrices)


def rimmed(coefficients: Tensor) -> Tensor:
    """Return a copy whose outer rings are zero."""
    inner = coefficients[(slice(None), *(slice(ZERO_RINGS, -ZERO_RINGS),) * 3)]
    return torch.nn.functional.pad(inner, [ZERO_RINGS] * 6)


class SplineModel:
    """The displacement that a spline gives to the points of a lattice."""

    def __init__(self, knots: Lattice, points: Lattice, like: Tensor) -> None:
        pairs = zip(points.indices_in(knots), knots.shape, strict=True)
        self._use([basis(at, count) for at, count in pairs], like)

    def _use(self, bases: list[Tensor], like: Tensor) -> None:
        self.bases = bases
        self._evaluate = separable.Filter([matrix.to(like) for matrix in bases])
        self._gather = self._evaluate.transposed()
        self._field = new_buffer(like, 3, *map(len, bases))

    def coefficients(self, parameters: Tensor) -> Tensor:
        return parameters

    def by_parameters(self, gradient: Tensor) -> Tensor:
        return gradient

    def field(self, parameters: Tensor) -> Tensor:
        return self._evaluate(parameters, out=self._field)

    def adjoint(self, force: Tensor) -> Tensor:
        return self._gather(force)

    def on(self, indices: Sequence[Tensor]) -> "SplineModel":
        sampled = copy.copy(self)
        sampled._use([b[index] for b, index in zip(self.bases, indices, strict=True)], self._field)
        return sampled

    def norms(self) -> JacobianNorms:
        """C is a Kronecker product of one small matrix per axis, so each norm is a product too."""
        trace, norm, own, through = 1.0, 1.0, 1.0, 1.0
        for rows in self.bases:
            c = rows.T @ rows / len(rows)
            trace, norm = trace * float(c.trace()), norm * float(c.norm())
            own *= float(rows.square().sum(dim=1).max())
            through *= float((rows @ c * rows).sum(dim=1).max())
        # Every 3 x 3 matrix here is a multiple of the identity.
        per_identity = 3 + 2 * math.sqrt(2) * math.sqrt(3)
        return JacobianNorms(
            3 * trace, math.sqrt(3) * norm, per_identity * own, per_identity * through
        )
