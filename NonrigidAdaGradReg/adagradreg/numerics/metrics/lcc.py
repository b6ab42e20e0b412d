"""Correlation in small Gaussian windows, centred on every second voxel."""

from functools import cached_property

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
        self.matrices = [window_matrix(n).to(fixed) for n in fixed.shape[1:]]

    # A fused kernel may take the place of these three.
    @cached_property
    def _window_sums(self) -> separable.Filter:
        return separable.Filter(self.matrices)

    @cached_property
    def _spread(self) -> separable.Filter:
        return self._window_sums.transposed()

    @cached_property
    def _scratch(self) -> Tensor:
        return self.fixed.new_empty(3, *self.fixed.shape[1:])

    def set_weight(self, weight: Tensor) -> None:
        products = self._scratch
        products[:1] = weight
        torch.mul(weight, self.fixed, out=products[1:2])
        torch.mul(products[1:2], self.fixed, out=products[2:])
        self.set_sums(weight, self._window_sums(products))

    def set_sums(self, weight: Tensor, sums: Tensor) -> None:
        super().set_weight(weight)
        mass, total, squares = sums
        self._per_mass = 1 / mass.clamp(min=1e-6)
        self._mean = total * self._per_mass
        self._variance = (squares * self._per_mass - self._mean**2).clamp_(min=0) + VARIANCE_FLOOR
        self._window_share = mass / mass.sum().clamp(min=1e-6)

    def sums(self, warped: Tensor) -> Tensor:
        """Return each window's weighted sum of `warped`, its square, and it times the fixed."""
        products = self._scratch
        torch.mul(self.weight, warped, out=products[:1])
        torch.mul(products[:1], warped, out=products[1:2])
        torch.mul(products[:1], self.fixed, out=products[2:])
        return self._window_sums(products)

    def _moments(self, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each window's mean and variance of the warped, and covariance with the fixed."""
        mean, squares, cross = sums.mul_(self._per_mass)
        variance = squares.addcmul_(mean, mean, value=-1).clamp_(min=0).add_(VARIANCE_FLOOR)
        return mean, variance, cross.addcmul_(mean, self._mean, value=-1)

    def sign_agreement(self, sums: Tensor) -> Tensor:
        """Return sum(r |r|) / sum(r^2): 1 if every window correlates positively."""
        _, variance, covariance = self._moments(sums)
        squared = self._window_share * covariance**2 / (variance * self._variance)
        return torch.div((squared * covariance.sign()).sum(), squared.sum().clamp(min=1e-12))

    def windows(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """Return each window's unsigned correlation, and the share of it that counts."""
        _, variance, covariance = self._moments(sums)
        unsigned = covariance.abs_().mul_((variance * self._variance).rsqrt_())
        return unsigned[None], self._per_mass.reciprocal()[None]

    def _score(self, r: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean score, and its derivative by each r."""
        return (self._window_share * r).sum(), self._window_share

    def terms(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and three terms a window: in it, the loss's slope by a warped value is
        constant + by_warped * warped - by_fixed * fixed."""
        mean, variance, covariance = self._moments(sums)
        per_spread = (variance * self._variance).rsqrt_()
        r = covariance.mul_(per_spread)
        score, d_r = self._score(r)
        terms = r.new_empty(3, *r.shape)
        constant, by_warped, by_fixed = terms
        d_r = d_r * self._per_mass
        torch.mul(d_r, r, out=by_warped).div_(variance)
        torch.mul(d_r, per_spread, out=by_fixed)
        torch.mul(by_fixed, self._mean, out=constant).addcmul_(by_warped, mean, value=-1)
        return -score, terms

    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        loss, terms = self.terms(self.sums(warped))
        spread = self._spread(terms, out=self._scratch)
        gradient = (
            spread[:1].addcmul_(spread[1:2], warped).addcmul_(spread[2:], self.fixed, value=-1)
        )
        return loss, gradient.mul_(self.weight)


class SquaredLocalCorrelation(LocalCorrelation):
    """Minus half the mean of r squared: a window may match with either sign."""

    def _score(self, r: Tensor) -> tuple[Tensor, Tensor]:
        d_r = self._window_share * r
        return (d_r * r).sum() / 2, d_r


def window_matrix(length: int) -> Tensor:
    count = (length + 1) // 2
    centres = 2 * torch.arange(count, dtype=torch.float64) + (length + 1 - 2 * count) / 2
    return separable.gaussian(centres, length, WINDOW_SIGMA_VOXELS)
