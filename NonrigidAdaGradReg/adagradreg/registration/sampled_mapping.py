"""Another program's transform as it is: SimpleITK evaluates it, and nothing is fitted."""

from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.geometry import Array, Grid
from adagradreg.numerics.deformation import determinant, turned
from adagradreg.numerics.device import as_tensor
from adagradreg.numerics.lattice import Lattice
from adagradreg.registration.mapping import Mapping

_POINTS_ACROSS = 64


def mapping_of(transform: sitk.Transform, like: Tensor, fixed: Grid) -> Mapping:
    if transforms.is_own_shape(transform):
        return Mapping(transform, like)
    return SampledMapping(transform, like, fixed)


class SampledMapping(Mapping):
    def __init__(self, transform: sitk.Transform, like: Tensor, fixed: Grid) -> None:
        super().__init__(transforms.compose(transforms.fitted_linear(transform, fixed), None), like)
        self._transform, self._fixed = transform, fixed
        box = Lattice.of(fixed).box
        counts = np.minimum(fixed.size[::-1], _POINTS_ACROSS)
        self._samples = Lattice.centred(box.centre_mm, box.extent_mm / counts, counts)
        self.locating_error_mm = float(self._samples.spacing_mm.max())

    def forward(self, points_lps: Array) -> Array:
        return transforms.map_points(self._transform, points_lps)

    def located(self, points_lps: Array) -> Array:
        """Go by the sample that lands nearest, which a fold cannot lead astray."""
        sources_lps, tree = self._landings
        nearest = tree.query(points_lps)[1]
        rest = (points_lps - tree.data[nearest]) @ np.linalg.inv(self.linear_lps[:3, :3]).T
        return np.asarray(sources_lps[nearest] + rest)

    @cached_property
    def _landings(self) -> tuple[Array, Any]:
        from scipy.spatial import KDTree

        grid = self._samples.as_grid(self._fixed.frame_to_lps)
        sources_lps, shifts = grid.points_lps(), transforms.sampled_field(self._transform, grid)
        return sources_lps, KDTree(sources_lps + shifts.reshape(-1, 3), balanced_tree=False)

    def determinants(self, points_lps: Array) -> Array:
        return transforms.determinants_at(self._transform, points_lps, min(self._fixed.spacing) / 2)

    def field(self, points: Lattice, to_lps: Array) -> Tensor:
        vectors = transforms.sampled_field(self._transform, points.as_grid(to_lps))
        from_moving = np.linalg.inv(self.linear_lps @ to_lps)
        shifts = turned(from_moving, as_tensor(vectors).permute(3, 0, 1, 2))
        shifts += points.points(shifts, from_moving @ to_lps - np.eye(4)).view(shifts.shape)
        return shifts.to(self.like).contiguous()

    def determinant_map(self, points: Lattice, to_lps: Array) -> Tensor:
        """By differences between the points; across a single plane, within its thickness."""
        is_thin = np.array(points.shape) == 1
        spacing_mm = points.spacing_mm / (1 + is_thin)
        sampled = Lattice.centred(points.box.centre_mm, spacing_mm, points.shape + is_thin)
        field = self.field(sampled, to_lps)
        jacobian = torch.stack(torch.gradient(field, spacing=spacing_mm.tolist(), dim=(1, 2, 3)))
        jacobian.diagonal().add_(1)
        values = determinant(jacobian)[tuple(map(slice, points.shape))]
        return values * float(np.linalg.det(self.linear_lps))

    def _sources(self, targets: Tensor, guess: Tensor, tolerance: float) -> Tensor:
        raise NotImplementedError("Only a B-spline is inverted; see `fit_bspline`.")
