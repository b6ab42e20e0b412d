"""A finished transform as tensors: on a grid or at points, forwards or backwards."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.errors import RegistrationError
from adagradreg.core.geometry import Array, Grid, transformed
from adagradreg.numerics import separable, spline
from adagradreg.numerics.deformation import Deformation, determinant, sources_of, turned
from adagradreg.numerics.device import as_array, as_tensor
from adagradreg.numerics.isolation import isolated
from adagradreg.numerics.lattice import Lattice

_SLAB_VOXELS = 2_000_000
# In knot spacings.
_VOXEL_TOLERANCE, _POINT_TOLERANCE = 5e-3, 1e-4


def slabs(grid: Grid) -> Iterator[tuple[slice, Lattice]]:
    """Yield a grid's points in its own frame, few enough at a time to keep memory low."""
    points = Lattice.of(grid)
    thickness = max(2, _SLAB_VOXELS // (points.shape[1] * points.shape[2]))
    for start in range(0, points.shape[0], thickness):
        cut = slice(start, start + thickness)
        yield cut, points.part((cut, slice(None), slice(None)))


@isolated()
def carry_points(transform: sitk.Transform, points_lps: Array, backward: bool = False) -> Array:
    mapping = Mapping(transform, torch.empty(0))
    return mapping.backward(points_lps) if backward else mapping.forward(points_lps)


def not_inverted(miss_mm: float) -> RegistrationError:
    return RegistrationError(
        f"The inversion did not converge, and is off by up to {miss_mm:.2g} mm: the transform "
        "folds, or nearly. Register the other way round, or with a higher stiffness."
    )


class Mapping:
    """`linear(x + spline(x))`, with the deformation in the frame of its knots."""

    locating_error_mm = 0.0

    def __init__(self, transform: sitk.Transform, like: Tensor) -> None:
        self.linear_lps, found = transforms.decompose(transform)
        self.like, self.frame_to_lps = like, np.eye(4)
        # Scattered points take the fast kernel, whatever the precision on a lattice.
        self._single = like.float()
        self.deformation: Deformation | None = None
        if found is not None:
            self.frame_to_lps = found.knots.frame_to_lps
            vectors = as_tensor(found.coefficients_lps).to(like)
            self._coefficients = turned(np.linalg.inv(self.frame_to_lps), vectors)
            self.deformation = Deformation(self._coefficients.float(), Lattice.of(found.knots))

    def forward(self, points_lps: Array) -> Array:
        points = self._in_frame(points_lps)
        moved = points if self.deformation is None else self.deformation(points)
        return transformed(self.linear_lps @ self.frame_to_lps, as_array(moved).T)

    def backward(self, points_lps: Array) -> Array:
        points = self._in_frame(transformed(np.linalg.inv(self.linear_lps), points_lps))
        return transformed(
            self.frame_to_lps, as_array(self._sources(points, points, _POINT_TOLERANCE)).T
        )

    def located(self, points_lps: Array) -> Array:
        """Return where moving points come from, to within `locating_error_mm`, even at a fold."""
        points = self._in_frame(transformed(np.linalg.inv(self.linear_lps), points_lps))
        if self.deformation is not None:
            tolerance_mm = _POINT_TOLERANCE * float(self.deformation.knots.spacing_mm.min())
            points = sources_of([self.deformation], points, points, tolerance_mm)[0]
        return transformed(self.frame_to_lps, as_array(points).T)

    def determinants(self, points_lps: Array) -> Array:
        scale = np.linalg.det(self.linear_lps)
        if self.deformation is None:
            return np.full(len(points_lps), scale)
        jacobians = self.deformation.with_jacobian(self._in_frame(points_lps))[1]
        return np.asarray(scale * as_array(determinant(jacobians)))

    def _in_frame(self, points_lps: Array) -> Tensor:
        return as_tensor(transformed(np.linalg.inv(self.frame_to_lps), points_lps).T).to(
            self._single
        )

    def _sources(self, targets: Tensor, guess: Tensor, tolerance: float) -> Tensor:
        if self.deformation is None:
            return targets
        knot_mm = float(self.deformation.knots.spacing_mm.min())
        found, miss_mm = sources_of([self.deformation], targets, guess, tolerance * knot_mm)
        if miss_mm > 2 * _VOXEL_TOLERANCE * knot_mm:
            raise not_inverted(miss_mm)
        return found

    def field(self, points: Lattice, to_lps: Array) -> Tensor:
        """Return d along the lattice's own axes, such that a point x maps to linear(x + d)."""
        if self.deformation is None:
            return self.like.new_zeros(3, *points.shape)
        to_frame = np.linalg.inv(self.frame_to_lps) @ to_lps
        if aligned := self._aligned(points, to_frame):
            coefficients, positions, _ = aligned
            bases = map(spline.basis, positions, coefficients.shape[1:])
            return separable.apply(coefficients, [basis.to(self.like) for basis in bases])
        at = points.points(self._single, to_frame)
        return turned(np.linalg.inv(to_frame), (self.deformation(at) - at).to(self.like)).view(
            3, *points.shape
        )

    def backward_field(self, points: Lattice, to_lps: Array) -> Tensor:
        """Return d along the lattice's own axes, such that y comes from linear^-1(y + d)."""
        if self.deformation is None:
            return self.like.new_zeros(3, *points.shape)
        to_frame = np.linalg.inv(self.linear_lps @ self.frame_to_lps) @ to_lps
        guess = targets = points.points(self._single, to_frame)
        # Between exact answers on a sparser lattice, few points need a step of their own.
        sparse = spline.knots_over(points.box, self.deformation.knots.spacing_mm / 2)
        if 2 * np.prod(sparse.shape) < np.prod(points.shape):
            at = sparse.points(self._single, to_frame)
            shifts = (self._sources(at, at, _VOXEL_TOLERANCE / 5) - at).view(3, *sparse.shape)
            model = spline.SplineModel(sparse, points, self._single)
            guess = targets + model.field(spline.interpolating(shifts)).flatten(1)
        shifts = self._sources(targets, guess, _VOXEL_TOLERANCE) - targets
        return turned(np.linalg.inv(to_frame), shifts.to(self.like)).view(3, *points.shape)

    def determinant_map(self, points: Lattice, to_lps: Array) -> Tensor:
        """Return the exact Jacobian determinant of the whole transform."""
        to_frame = np.linalg.inv(self.frame_to_lps) @ to_lps
        aligned = self._aligned(points, to_frame)
        if aligned is None:
            points_lps = as_array(points.points(self.like, to_lps)).T
            return as_tensor(self.determinants(points_lps)).to(self.like).view(points.shape)
        coefficients, positions, knots_per_mm = aligned
        jacobian = self.like.new_empty(3, 3, *points.shape)
        for axis, column in enumerate(jacobian):
            bases = list(map(spline.basis, positions, coefficients.shape[1:]))
            bases[axis] = spline.basis_slope(positions[axis], bases[axis].shape[1])
            bases[axis] *= float(knots_per_mm[axis])
            separable.Filter([basis.to(self.like) for basis in bases])(coefficients, out=column)
            column[axis] += 1
        return determinant(jacobian).mul_(float(np.linalg.det(self.linear_lps)))

    def _aligned(
        self, points: Lattice, to_frame: Array
    ) -> tuple[Tensor, list[Tensor], Array] | None:
        """If the lattice runs along the knots, return the coefficients along its axes, its
        positions as knot indices, and how fast those grow."""
        if self.deformation is None:
            return None
        turn = to_frame[:3, :3]
        order = np.abs(turn).argmax(axis=0)
        if np.count_nonzero(np.abs(turn) > 1e-6) > 3:
            return None
        to_index = (self.deformation.knots.mm_to_index @ to_frame)[order]
        positions = [
            axis_mm * float(to_index[axis, axis]) + float(to_index[axis, 3])
            for axis, axis_mm in enumerate(points.axes_mm())
        ]
        # A slab needs only the knots around it.
        whole = self._coefficients.permute(0, *(order + 1))
        first = min(max(int(positions[0].min()) - 2, 0), whole.shape[1] - 1)
        near = whole[:, first : max(int(positions[0].max()) + 3, first + 1)]
        positions[0] = positions[0] - first
        return turned(np.linalg.inv(turn), near).contiguous(), positions, to_index.diagonal()
