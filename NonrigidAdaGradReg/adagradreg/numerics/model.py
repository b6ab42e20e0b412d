"""What a rigid, affine or spline model provides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class JacobianNorms:
    """Of J, a voxel's displacement by the parameters, and C = mean(J'J). Norms are Frobenius."""

    trace_c: float
    norm_c: float
    max_jj: float
    """The largest |J|^2 + 2 sqrt(2) |J J'| of any voxel."""
    max_jcj: float
    """The largest tr(J C J') + 2 sqrt(2) |J C J'| of any voxel."""


class Model(Protocol):
    """A field that is separable: coefficients, times one matrix along each axis."""

    bases: list[Tensor]

    def coefficients(self, parameters: Tensor) -> Tensor: ...

    def by_parameters(self, gradient: Tensor) -> Tensor:
        """Turn a gradient by the coefficients into one by the parameters."""

    def field(self, parameters: Tensor) -> Tensor:
        """Return the displacement at each point. The caller may overwrite it."""

    def adjoint(self, force: Tensor) -> Tensor: ...

    def on(self, indices: Sequence[Tensor]) -> "Model":
        """Return the same model at only these points of each axis."""

    def norms(self) -> JacobianNorms: ...
