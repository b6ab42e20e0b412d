"""A cubic B-spline at scattered points. Points are (3, n) knot indices, clamped to the spline."""

import torch
from torch import Tensor

from adagradreg.numerics import kernels, spline

_POINTS_AT_ONCE = 100_000


class Taps:
    """The 64 knots that shape each point, and their weights."""

    def __init__(self, index: Tensor, shape: tuple[int, ...]) -> None:
        last = index.new_tensor(shape)[:, None] - 2
        index = index.clamp(min=1).minimum(last)
        first = index.floor().minimum(last - 1) - 1
        self._within, self._shape = (index - first).flatten(), shape
        z, y, x = first.long()[:, :, None] + torch.arange(4, device=index.device)
        rows = z[:, :, None] * shape[1] + y[:, None]
        self._knots = (rows.flatten(1)[:, :, None] * shape[2] + x[:, None]).flatten(1)
        self._along = spline.basis(self._within, 4).view(3, -1, 4)
        self._weights = _outer(*self._along)

    def evaluate(self, coefficients: Tensor) -> Tensor:
        return (coefficients.flatten(1)[:, self._knots] * self._weights).sum(dim=2)

    def slopes(self, coefficients: Tensor) -> Tensor:
        """Return each component's derivative by each knot index: (3, 3, n)."""
        (z, y, x), (dz, dy, dx) = self._along, spline.basis_slope(self._within, 4).view(3, -1, 4)
        weights = torch.stack([_outer(dz, y, x), _outer(z, dy, x), _outer(z, y, dx)])
        return torch.einsum("cnk,ank->can", coefficients.flatten(1)[:, self._knots], weights)

    def adjoint(self, forces: Tensor) -> Tensor:
        spread = (forces[:, :, None] * self._weights).flatten(1)
        total = forces.new_zeros(len(forces), *self._shape)
        total.flatten(1).index_add_(1, self._knots.flatten(), spread)
        return total


def _outer(z: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return (z[:, :, None, None] * y[:, None, :, None] * x[:, None, None]).flatten(1)


class ScatteredSpline:
    def __init__(self, coefficients: Tensor) -> None:
        self._coefficients = coefficients
        # The kernel reads a knot's three components together.
        self._interleaved = coefficients.permute(1, 2, 3, 0).contiguous()

    def __call__(self, index: Tensor, with_slopes: bool = False) -> Tensor:
        """Return (3, 1, n) values, or (3, 4, n) with the derivative by each index after them."""
        out = index.new_empty(3, 4 if with_slopes else 1, index.shape[1])
        if kernels.can_handle(index):
            from adagradreg.numerics.kernels.scattered import evaluate

            evaluate(self._interleaved, index, out)
            return out
        for start in range(0, index.shape[1], _POINTS_AT_ONCE):
            cut = slice(start, start + _POINTS_AT_ONCE)
            taps = Taps(index[:, cut], tuple(self._coefficients.shape[1:]))
            out[:, 0, cut] = taps.evaluate(self._coefficients)
            if with_slopes:
                out[:, 1:, cut] = taps.slopes(self._coefficients)
        return out
