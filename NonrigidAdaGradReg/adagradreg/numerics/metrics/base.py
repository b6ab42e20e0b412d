"""What every metric provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.volume import Volume


class Metric(ABC):
    """A loss, averaged over the overlap, between (C, Z, Y, X) values of about 0 to 1."""

    regularizer_weight: ClassVar[float]
    """The weight of the regularizer that balances this loss, at stiffness 1."""
    is_pointwise: ClassVar[bool] = False
    """It needs no neighbours, and so can run on scattered samples."""

    def __init__(self, fixed: Tensor) -> None:
        self.fixed = fixed

    @staticmethod
    def prepare(fixed: Volume, moving: Volume, pose: Array) -> tuple[Volume, Volume, Array]:
        """Return what is to be compared in place of the intensities, and the pose between them."""
        return fixed, moving, pose

    def set_weight(self, weight: Tensor) -> None:
        """Say how much each voxel counts. Gradients treat the weight as a constant."""
        self.weight = weight
        self.overlap = weight.mean().clamp(min=1e-6)

    @property
    def share(self) -> Tensor:
        """Each voxel's part in a mean over the overlap."""
        return self.weight / (self.overlap * self.weight.numel())

    @abstractmethod
    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and its gradient by `warped`."""
