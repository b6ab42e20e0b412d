"""Local correlation and normalised mutual information, added.

Where details differ, as between two people, the second still knows which tissue is which.
"""

from torch import Tensor

from adagradreg.numerics.metrics.base import Metric
from adagradreg.numerics.metrics.lcc import LocalCorrelation
from adagradreg.numerics.metrics.mi import NormalisedMutualInformation


class CorrelationAndInformation(Metric):
    regularizer_weight = LocalCorrelation.regularizer_weight

    def __init__(self, fixed: Tensor) -> None:
        super().__init__(fixed)
        self._parts = LocalCorrelation(fixed), NormalisedMutualInformation(fixed)

    def set_weight(self, weight: Tensor) -> None:
        super().set_weight(weight)
        for part in self._parts:
            part.set_weight(weight)

    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        (local, d_local), (whole, d_whole) = (part(warped) for part in self._parts)
        return local + whole, d_local.add_(d_whole)
