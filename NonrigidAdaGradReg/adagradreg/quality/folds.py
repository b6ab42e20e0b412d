"""The Jacobian determinant of a transform as it was given, each part at its own resolution."""

import itertools
from collections.abc import Iterator
from functools import reduce

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.evidence import Jacobian
from adagradreg.core.geometry import Array, Grid
from adagradreg.numerics.deformation import determinant, turned
from adagradreg.numerics.device import as_tensor, on_device
from adagradreg.numerics.lattice import Lattice
from adagradreg.registration.mapping import Mapping, slabs

_POINTS = 2_000_000
_FEWEST_PER_INTERVAL = 3
# A lattice, its frame, its displacement, and the lowest and highest determinant at each point.
_Slab = tuple[Lattice, Array, Tensor, Tensor, Tensor]


@on_device
def jacobian_as_given(
    device: torch.device, transform: sitk.Transform, fixed: Grid, moving: Grid | None
) -> Jacobian:
    """Look wherever the fixed image maps into the moving one; without that, at all of it."""
    like, parts = torch.empty(0, device=device), transforms.parts_of(transform)[::-1]
    found = [
        _measured(parts[:n], part, parts[n + 1 :], fixed, moving, like)
        for n, part in enumerate(parts)
        if not part.IsLinear()
    ]
    if len(found) == 1:
        return found[0]
    if not found:
        value = float(np.linalg.det(transforms.fitted_linear(transform, fixed)))
        return Jacobian(value, value, float(value <= 0))
    # The chain gives the range. A fold in one of its links is a fold in it, however small.
    whole = _measured([], transform, [], fixed, moving, like)
    folded = [whole, *(each for each in found if each.folded_share)]
    return Jacobian(min(j.min for j in folded), whole.max, max(j.folded_share for j in folded))


def _measured(
    before: list[sitk.Transform],
    part: sitk.Transform,
    after: list[sitk.Transform],
    fixed: Grid,
    moving: Grid | None,
    like: Tensor,
) -> Jacobian:
    """What comes before and after only places the images, for which its linear part will do."""
    to_part = _linear_chain(before, fixed)
    region = Grid.from_matrix(to_part @ fixed.array_index_to_lps, fixed.size[::-1])
    to_moving = _linear_chain(after, region)
    scale = float(np.linalg.det(to_part) * np.linalg.det(to_moving))
    ends, folded, total = [], 0, 0
    for points, to_lps, field, *extremes in _slabs_of(part, region, like):
        shown = _inside(region, points, to_lps, torch.zeros_like(field))
        if moving is not None:
            shown &= _inside(moving, points, to_moving @ to_lps, field)
        if count := int(shown.sum()):
            lowest, highest = (values * scale for values in extremes[:: 1 if scale > 0 else -1])
            ends += [float(lowest.where(shown, torch.inf).min())]
            ends += [float(highest.where(shown, -torch.inf).max())]
            folded, total = folded + int(((lowest <= 0) & shown).sum()), total + count
    if not total:
        return Jacobian(scale, scale, float(scale <= 0))
    return Jacobian(min(ends), max(ends), folded / total)


def _linear_chain(parts: list[sitk.Transform], grid: Grid) -> Array:
    matrices = (transforms.fitted_linear(part, grid) for part in parts)
    return reduce(lambda first, then: then @ first, matrices, np.eye(4))


def _inside(grid: Grid, points: Lattice, to_lps: Array, field: Tensor) -> Tensor:
    to_index = np.linalg.inv(grid.array_index_to_lps) @ to_lps
    index = points.points(field, to_index).add_(turned(to_index, field.flatten(1)))
    z, y, x = ((i >= -0.5) & (i <= n - 0.5) for i, n in zip(index, grid.size[::-1], strict=True))
    inside: Tensor = z & y & x
    return inside.view(points.shape)


def _slabs_of(part: sitk.Transform, region: Grid, like: Tensor) -> Iterator[_Slab]:
    if isinstance(part, sitk.DisplacementFieldTransform):
        image = part.GetDisplacementField()
        if cut := (own := Grid.of(image)).cut_around(region.corners_lps()):
            yield from _of_field(sitk.GetArrayViewFromImage(image)[cut], own.part(cut), like)
        return
    grid = _sampling_grid(part, region)
    if grid is None:
        return
    if not (isinstance(part, sitk.BSplineTransform) and part.GetOrder() == 3):
        yield from _of_field(transforms.sampled_field(part, grid), grid, like)
        return
    mapping, to_lps = (
        Mapping(sitk.CompositeTransform([sitk.AffineTransform(3), part]), like),
        grid.frame_to_lps,
    )
    for _, slab in slabs(grid):
        values = mapping.determinant_map(slab, to_lps)
        yield slab, to_lps, mapping.field(slab, to_lps), values, values


def _sampling_grid(part: sitk.Transform, region: Grid) -> Grid | None:
    """Return points all over the region, as far as a B-spline is defined there."""
    grid, fewest = region, 0
    if isinstance(part, sitk.BSplineTransform):
        cells = np.array(part.GetTransformDomainMeshSize())
        spacing = tuple((np.array(part.GetTransformDomainPhysicalDimensions()) / cells).tolist())
        placement = part.GetTransformDomainOrigin(), part.GetTransformDomainDirection()
        domain = Grid(tuple((cells + 1).tolist()), spacing, *placement)
        if not (cut := domain.cut_around(region.corners_lps())):
            return None
        grid, fewest = domain.part(cut), _FEWEST_PER_INTERVAL
    if region.is_flat:
        return region
    intervals = np.maximum(np.array(grid.size[::-1]) - 1, 1)
    per_interval = float(np.cbrt(_POINTS / intervals.prod()))
    counts = np.ceil(intervals * (max(fewest, int(per_interval)) if fewest else per_interval))
    # A hair inside, since ITK's B-spline drops to zero on its very border.
    step_mm = np.array(grid.spacing[::-1]) * intervals / (counts + 2e-6)
    return Lattice(1e-6 * step_mm, step_mm, tuple(map(int, counts + 1))).as_grid(grid.frame_to_lps)


def _of_field(vectors_lps: Array, grid: Grid, like: Tensor) -> Iterator[_Slab]:
    """Between its points a field is linear, so each cell's edges give the slopes at its corners.

    Central differences would pass over a fold of one cell.
    """
    is_thin, to_lps = np.array(grid.size[::-1]) == 1, grid.frame_to_lps
    vectors_lps = np.broadcast_to(vectors_lps, (*(grid.size[::-1] + is_thin), 3))
    spacing_mm = np.array(grid.spacing[::-1])
    cells = Lattice(
        spacing_mm / 2 * ~is_thin, spacing_mm, tuple(n - 1 for n in vectors_lps.shape[:3])
    )
    for cut, _ in slabs(cells.as_grid(to_lps)):
        vectors = as_tensor(vectors_lps[cut.start : cut.stop + 1].astype(np.float32)).to(like)
        field = turned(np.linalg.inv(to_lps), vectors.permute(3, 0, 1, 2))
        z, y, x = (field.diff(dim=axis + 1) / float(spacing_mm[axis]) for axis in range(3))
        for axis, edges in enumerate((z, y, x)):
            edges[axis] += 1
        corners = itertools.product((slice(None, -1), slice(1, None)), repeat=3)
        values = [determinant((z[:, :, j, k], y[:, i, :, k], x[:, i, j])) for i, j, k in corners]
        lowest, highest = reduce(torch.minimum, values), reduce(torch.maximum, values)
        slab = cells.part((cut, slice(None), slice(None)))
        yield slab, to_lps, field[:, :-1, :-1, :-1], lowest, highest
