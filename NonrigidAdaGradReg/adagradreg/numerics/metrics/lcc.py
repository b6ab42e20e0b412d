"""Correlation in small Gaussian windows, centred on every second voxel."""

import torch
from torch import Tensor

from adagradreg.numerics import separable
from adagradreg.numerics.metrics.base import Metric

WINDOW_SIGMA_VOXELS = 0.9
VARIANCE_FLOOR = 1e-4


class LocalCorrelation(Metric):
    """Minus the mean of r."""

    regularizer_weight = 0.1

    def __init__(self, fixed: Tensor) -> None:
        super().__init__(fixed)
        self._window_sums = separable.Filter([window_matrix(n).to(fixed) for n in fixed.shape[1:]])
        self._spread = self._window_sums.transposed()
        self._scratch = fixed.new_empty(3, *fixed.shape[1:])

    def set_weight(self, weight: Tensor) -> None:
        super().set_weight(weight)
        products = self._scratch
        products[:1] = weight
        torch.mul(weight, self.fixed, out=products[1:2])
        torch.mul(products[1:2], self.fixed, out=products[2:])
        mass, total, squares = self._window_sums(products)
        self._per_mass = 1 / mass.clamp(min=1e-6)
        self._mean = total * self._per_mass
        self._variance = (squares * self._per_mass - self._mean**2).clamp_(min=0) + VARIANCE_FLOOR
        self._window_share = mass / mass.sum().clamp(min=1e-6)

    def _moments(self, warped: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each window's mean and variance of `warped`, and covariance with the fixed."""
        products = self._scratch
        torch.mul(self.weight, warped, out=products[:1])
        torch.mul(products[:1], warped, out=products[1:2])
        torch.mul(products[:1], self.fixed, out=products[2:])
        mean, squares, cross = self._window_sums(products).mul_(self._per_mass)
        variance = squares.addcmul_(mean, mean, value=-1).clamp_(min=0).add_(VARIANCE_FLOOR)
        return mean, variance, cross.addcmul_(mean, self._mean, value=-1)

    def sign_agreement(self, warped: Tensor) -> Tensor:
        """Return sum(r |r|) / sum(r^2): 1 if every window correlates positively."""
        _, variance, covariance = self._moments(warped)
        squared = self._window_share * covariance**2 / (variance * self._variance)
        return torch.div((squared * covariance.sign()).sum(), squared.sum().clamp(min=1e-12))

    def windows(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        """Return each window's unsigned correlation, and the share of it that counts."""
        _, variance, covariance = self._moments(warped)
        unsigned = covariance.abs_().mul_((variance * self._variance).rsqrt_())
        return unsigned[None], self._per_mass.reciprocal()[None]

    def _score(self, r: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean score, and its derivative by each r."""
        return (self._window_share * r).sum(), self._window_share

    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance, covariance = self._moments(warped)
        per_spread = (variance * self._variance).rsqrt_()
        r = covariance.mul_(per_spread)
        score, d_r = self._score(r)
        # In one window, d loss / d warped = constant + by_warped * warped + by_fixed * fixed.
        terms = r.new_empty(3, *r.shape)
        constant, by_warped, by_fixed = terms
        d_r = d_r * self._per_mass
        torch.mul(d_r, r, out=by_warped).div_(variance)
        torch.mul(d_r, per_spread, out=by_fixed)
        torch.mul(by_fixed, self._mean, out=constant).addcmul_(by_warped, mean, value=-1)
        spread = self._spread(terms, out=self._scratch)
        gradient = (
            spread[:1].addcmul_(spread[1:2], warped).addcmul_(spread[2:], self.fixed, value=-1)
        )
        return -score, gradient.mul_(self.weight)


class SquaredLocalCorrelation(LocalCorrelation):
    """Minus half the mean of r squared: a window may match with either sign."""

    def _score(self, r: Tensor) -> tuple[Tensor, Tensor]:
        d_r = self._window_share * r
        return (d_r * r).sum() / 2, d_r


def window_matrix(length: int) -> Tensor:
    count = (length + 1) // 2
    centres = 2 * torch.arange(count, dtype=torch.float64) + (length + 1 - 2 * count) / 2
    return separable.gaussian(centres, length, WINDOW_SIGMA_VOXELS)
