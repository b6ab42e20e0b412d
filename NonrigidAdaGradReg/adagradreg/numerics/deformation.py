"""Maps `x + spline(x)` of scattered points, chained and inverted. Points are (3, n)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_tensor
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.scattered import ScatteredSpline

_MAX_STEPS = 100
_POINTS_AT_ONCE = 200_000


class Deformation:
    def __init__(self, coefficients: Tensor, knots: Lattice) -> None:
        self.coefficients, self.knots = coefficients, knots
        self._spline = ScatteredSpline(coefficients)
        self._first, self._spacing = (
            coefficients.new_tensor(mm.tolist())[:, None]
            for mm in (knots.first_mm, knots.spacing_mm)
        )

    def __call__(self, points: Tensor) -> Tensor:
        return points + self._spline((points - self._first) / self._spacing)[:, 0]

    def with_jacobian(self, points: Tensor) -> tuple[Tensor, Tensor]:
        found = self._spline((points - self._first) / self._spacing, with_slopes=True)
        jacobian = found[:, 1:].div_(self._spacing)
        jacobian.diagonal().add_(1)
        return points + found[:, 0], jacobian


def through(chain: Sequence[Deformation], points: Tensor) -> Tensor:
    for deformation in chain:
        points = deformation(points)
    return points


def determinant(matrices: Tensor | Sequence[Tensor]) -> Tensor:
    """Of (3, 3, ...) matrices."""
    (a, b, c), (d, e, f), (g, h, i) = matrices
    return torch.addcmul(a * (e * i - f * h) - b * (d * i - f * g), c, d * h - e * g)


def sources_of(
    chain: Sequence[Deformation], targets: Tensor, guess: Tensor, tolerance_mm: float
) -> tuple[Tensor, float]:
    """Return the points that the chain maps nearest to the targets, and their largest miss."""
    found, largest_mm = guess.clone(), tolerance_mm
    misses = squared_lengths(through(chain, guess) - targets)
    for part in (misses > tolerance_mm**2).nonzero()[:, 0].split(_POINTS_AT_ONCE):
        found[:, part], left = _newton(chain, targets[:, part], found[:, part], tolerance_mm)
        largest_mm = max(largest_mm, left)
    return found, largest_mm


def turned(matrix: Array, vectors: Tensor) -> Tensor:
    """Apply a matrix's linear part to (3, ...) vectors, at their precision."""
    product: Tensor = torch.tensordot(as_tensor(matrix[:3, :3]).to(vectors), vectors, 1)
    return product


def squared_lengths(vectors: Tensor) -> Tensor:
    z, y, x = vectors
    return torch.mul(z, z).addcmul_(y, y).addcmul_(x, x)


def _newton(
    chain: Sequence[Deformation], targets: Tensor, points: Tensor, tolerance_mm: float
) -> tuple[Tensor, float]:
    """A step that misses by more is halved, so that any map without folds converges."""
    found, active = points.clone(), torch.arange(points.shape[1], device=points.device)
    step, miss = torch.zeros_like(points), torch.full_like(points[0], torch.inf)
    for _ in range(_MAX_STEPS):
        trial = mapped = points - step
        jacobians = []
        for deformation in chain:
            mapped, jacobian = deformation.with_jacobian(mapped)
            jacobians.append(jacobian)
        correction = mapped - targets
        trial_miss = squared_lengths(correction)
        for jacobian in reversed(jacobians):
            correction = _solved(jacobian, correction)
        better = trial_miss < miss
        points, step = trial.where(better, points), correction.where(better, step / 2)
        miss = trial_miss.where(better, miss)
        found[:, active] = points
        left = (miss > tolerance_mm**2).nonzero()[:, 0]
        if len(left) == 0:
            return found, tolerance_mm
        active, miss = active[left], miss[left]
        points, step, targets = (v.index_select(1, left) for v in (points, step, targets))
    return found, float(miss.max().sqrt())


def _solved(matrices: Tensor, vectors: Tensor) -> Tensor:
    (a, b, c), (d, e, f), (g, h, i) = matrices
    u, v, w = vectors
    first, second, third = e * i - f * h, f * g - d * i, d * h - e * g
    rows = [
        first * u + (c * h - b * i) * v + (b * f - c * e) * w,
        second * u + (a * i - c * g) * v + (c * d - a * f) * w,
        third * u + (b * g - a * h) * v + (a * e - b * d) * w,
    ]
    return torch.stack(rows).div_((a * first + b * second + c * third).clamp_(min=1e-6))
