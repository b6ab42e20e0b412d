"""Isotropic total variation: one sharp step costs no more than a gentle ramp."""

from torch import Tensor

from adagradreg.numerics.regularizers.base import Regularizer

# Below this slope the penalty is quadratic, which gives it a gradient at zero.
ROUNDING_SLOPE = 0.01


class TotalVariation(Regularizer):
    def density(self, squared_slope: Tensor) -> tuple[Tensor, Tensor]:
        slope = (squared_slope + ROUNDING_SLOPE**2).sqrt()
        return slope - ROUNDING_SLOPE, 0.5 / slope
