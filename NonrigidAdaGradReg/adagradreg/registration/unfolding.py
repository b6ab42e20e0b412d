"""Removing folds from a spline, by smoothing the knots that cause them."""

import torch
from torch import Tensor

from adagradreg.core.errors import RegistrationError
from adagradreg.core.progress import Monitor
from adagradreg.core.transforms import ZERO_RINGS
from adagradreg.numerics import spline
from adagradreg.numerics.deformation import determinant
from adagradreg.numerics.lattice import Lattice

# Far enough above zero that the determinant stays positive between the points looked at.
MIN_JACOBIAN = 0.12
_POINTS_PER_INTERVAL = 4
_SAFE_MARGIN = 0.2
_CELLS_AT_ONCE = 2048
_GENTLE_ROUNDS = 20
_MAX_ROUNDS = 200


def unfolded(coefficients: Tensor, knots: Lattice, monitor: Monitor) -> Tensor:
    """Return the coefficients with no fold anywhere. The outer rings of zeros stay zero."""
    spacing = coefficients.new_tensor(knots.spacing_mm.tolist()).view(3, 1, 1, 1)
    relative = coefficients / spacing
    flat = relative.view(3, -1)
    strides = torch.tensor(relative.stride()[1:], device=flat.device)
    support, core = _offsets(range(4), strides), _offsets(range(1, 3), strides)
    neighbours = torch.cat([strides, -strides])
    free = torch.zeros_like(relative[0], dtype=torch.bool)
    free[(slice(ZERO_RINGS, -ZERO_RINGS),) * 3] = True
    whole = torch.zeros_like(free)
    whole[:-3, :-3, :-3] = True
    slopes = _slope_matrix().to(flat)
    # A cell is the space between eight knots, named by the first of the 64 that shape it.
    cells = _doubtful_cells(relative)
    for number in range(_MAX_ROUNDS):
        monitor.check()
        lowest = [
            _lowest_jacobian(flat[:, part[:, None] + support], slopes)
            for part in cells.split(_CELLS_AT_ONCE)
        ]
        folded = cells[torch.cat(lowest) < MIN_JACOBIAN] if lowest else cells
        if len(folded) == 0:
            return relative * spacing
        blamed = (folded[:, None] + (core if number < _GENTLE_ROUNDS else support)).unique()
        blamed = blamed[free.view(-1)[blamed]]
        for _ in range(1 + number // 4):
            flat[:, blamed] = flat[:, blamed].lerp(
                flat[:, blamed[:, None] + neighbours].mean(dim=2), 0.5
            )
        touched = torch.zeros_like(whole).view(-1)
        touched[(blamed[:, None] - support).flatten()] = True
        touched[folded] = True
        cells = (touched & whole.view(-1)).nonzero()[:, 0]
    raise RegistrationError("The deformation could not be unfolded; raise the stiffness.")


def _offsets(steps: range, strides: Tensor) -> Tensor:
    along = torch.tensor(steps, device=strides.device)
    return (torch.cartesian_prod(along, along, along) * strides).sum(dim=1)


def _doubtful_cells(relative: Tensor) -> Tensor:
    """Return the cells that a cheap bound cannot clear.

    Each column of the Jacobian is a convex mix of knot differences. If the diagonal term
    outweighs the other two in all of them, it does in the mix, and the determinant is positive.
    """
    doubtful = torch.zeros_like(relative[0], dtype=torch.bool)
    for axis in range(3):
        step = relative.diff(dim=axis + 1)
        risky = 1 + step[axis] - step[axis - 1].abs() - step[axis - 2].abs() < _SAFE_MARGIN
        for dim in range(3):
            count = relative.shape[dim + 1] - 3
            near = risky.narrow(dim, 0, count).clone()
            for offset in range(1, 3 if dim == axis else 4):
                near |= risky.narrow(dim, offset, count)
            risky = near
        doubtful[:-3, :-3, :-3] |= risky
    return doubtful.flatten().nonzero()[:, 0]


def _slope_matrix() -> Tensor:
    """Return the map from a cell's 64 knots to the slopes at its points: (3 * points, 64)."""
    positions = torch.linspace(1, 2, _POINTS_PER_INTERVAL, dtype=torch.float64)
    value, slope = spline.basis(positions, 4), spline.basis_slope(positions, 4)
    factors = [[slope if a == axis else value for a in range(3)] for axis in range(3)]
    return torch.cat([torch.kron(z, torch.kron(y, x)) for z, y, x in factors])


def _lowest_jacobian(patches: Tensor, slopes: Tensor) -> Tensor:
    rows = (slopes @ patches.transpose(1, 2)).unflatten(1, (3, -1))
    for axis in range(3):
        rows[axis, axis] += 1
    return determinant(rows).amin(dim=0)
