"""Maps of a whole transform: its displacement field and its Jacobian determinant."""

import math

import numpy as np
import SimpleITK as sitk
import torch

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.numerics import separable, spline
from adagradreg.numerics.deformation import squared_lengths
from adagradreg.numerics.device import as_array, as_tensor, on_device
from adagradreg.numerics.isolation import isolated
from adagradreg.numerics.lattice import Lattice
from adagradreg.registration.mapping import Mapping, slabs
from adagradreg.registration.sampled_mapping import mapping_of

# Below the promised 0.2 mm, since the estimate looks only at the knots.
_BETWEEN_POINTS_MM = 0.18
MAX_FIELD_POINTS = 500_000_000


@on_device
def jacobian_map(device: torch.device, transform: sitk.Transform, grid: Grid) -> sitk.Image:
    mapping = mapping_of(transform, torch.empty(0, device=device), grid)
    values = np.empty(grid.size[::-1], np.float32)
    for cut, slab in slabs(grid):
        values[cut] = as_array(mapping.determinant_map(slab, grid.frame_to_lps))
    return grid.place(sitk.GetImageFromArray(values))


@isolated()
def displacement_field(transform: sitk.Transform, fixed: Grid) -> sitk.Image:
    """Return the field on the fixed grid, made finer if interpolating on that would be inexact."""
    mapping = Mapping(transform, torch.empty(0, dtype=torch.float64))
    grid = _fine_enough(mapping, fixed)
    to_moving = mapping.linear_lps @ grid.frame_to_lps
    turn = as_tensor(to_moving[:3, :3])
    vectors = np.empty((*grid.size[::-1], 3))
    for cut, slab in slabs(grid):
        shifts = slab.points(mapping.like, to_moving - grid.frame_to_lps)
        shifts.addmm_(turn, mapping.field(slab, grid.frame_to_lps).flatten(1))
        vectors[cut] = as_array(shifts.T).reshape(*slab.shape, 3)
    return grid.place(sitk.GetImageFromArray(vectors, isVector=True))


def _fine_enough(mapping: Mapping, fixed: Grid) -> Grid:
    """Linear interpolation errs by up to h^2 / 8 times the curvature along each axis."""
    if mapping.deformation is None:
        return fixed
    coefficients, knots = mapping.deformation.coefficients, mapping.deformation.knots
    at_knots = [spline.basis(torch.arange(n).double(), n).float() for n in knots.shape]
    stretch = float(np.linalg.norm(mapping.linear_lps[:3, :3], 2))
    bends = []
    for axis, count in enumerate(knots.shape):
        second = torch.nn.functional.pad(torch.eye(count).diff(n=2, dim=0), (0, 0, 1, 1))
        matrices = [second if a == axis else matrix for a, matrix in enumerate(at_knots)]
        bends.append(stretch * separable.apply(coefficients, matrices) / 8)
    extent_mm = np.multiply(fixed.spacing, np.array(fixed.size) - 1)[::-1]

    def error_mm(spacing_mm: Array) -> float:
        z, y, x = (
            bend * float(r)
            for bend, r in zip(bends, (spacing_mm / knots.spacing_mm) ** 2, strict=True)
        )
        sums = (z, y, x, z + y, z + x, y + x, z + y + x)
        return math.sqrt(max(float(squared_lengths(total).max()) for total in sums))

    spacing_mm = np.array(fixed.spacing[::-1])
    while error_mm(spacing_mm) > _BETWEEN_POINTS_MM:
        spacing_mm = np.minimum(spacing_mm, 0.95 * spacing_mm.max())
    intervals = np.ceil(extent_mm / spacing_mm - 1e-6)
    if (intervals + 1).prod() > MAX_FIELD_POINTS:
        raise InputError(
            f"The field would be over the limit of {MAX_FIELD_POINTS:,} points; use the transform."
        )
    shape = tuple(int(n) + 1 for n in intervals)
    if shape == tuple(fixed.size[::-1]):
        return fixed
    spacing_mm = np.where(intervals > 0, extent_mm / np.maximum(intervals, 1), spacing_mm)
    return Lattice(np.zeros(3), spacing_mm, shape).as_grid(fixed.frame_to_lps)
