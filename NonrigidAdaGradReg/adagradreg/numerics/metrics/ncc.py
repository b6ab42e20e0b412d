"""Normalised cross-correlation over the whole overlap."""

from torch import Tensor

from adagradreg.numerics.metrics.base import Metric

VARIANCE_FLOOR = 1e-8


class GlobalCorrelation(Metric):
    """Minus the correlation."""

    regularizer_weight = 0.01
    is_pointwise = True

    def set_weight(self, weight: Tensor) -> None:
        super().set_weight(weight)
        self._share = self.share
        self._centred, self._variance = self._centre(self.fixed)

    def _centre(self, values: Tensor) -> tuple[Tensor, Tensor]:
        centred = values - (self._share * values).sum()
        return centred, (self._share * centred).mul_(centred).sum() + VARIANCE_FLOOR

    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        centred, variance = self._centre(warped)
        per_spread = (variance * self._variance).rsqrt()
        r = (self._share * centred).mul_(self._centred).sum() * per_spread
        gradient = centred.mul_(r / variance).addcmul_(self._centred, per_spread, value=-1)
        return -r, gradient.mul_(self._share)
