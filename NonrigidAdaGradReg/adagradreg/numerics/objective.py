"""The loss of one pyramid level, and its gradient, for any model."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics import kernels
from adagradreg.numerics.metrics.base import Metric
from adagradreg.numerics.metrics.lcc import LocalCorrelation
from adagradreg.numerics.model import Model
from adagradreg.numerics.sampler import make_sampler
from adagradreg.numerics.volume import Volume, trust

if TYPE_CHECKING:
    from adagradreg.numerics.kernels.correlation import FusedCorrelation

OVERLAP_EVERY = 5
Penalty = Callable[[Tensor], tuple[Tensor, Tensor]]


class Objective:
    """Compares fixed(x) with moving(pose(x + field(x))). A call reads nothing back to the host.

    The overlap is found on the first call. With `follow_overlap` it is found again every few
    calls, which matters where the points still move by whole voxels.
    """

    def __init__(
        self,
        model: Model,
        metric: type[Metric],
        fixed: Volume,
        moving: Volume,
        pose: Array,
        penalties: Sequence[Penalty] = (),
        follow_overlap: bool = True,
    ) -> None:
        self._is_flat = fixed.is_flat
        fixed, self._moving, pose = metric.prepare(fixed, moving, pose)
        self._to_index = self._moving.lattice.mm_to_index @ pose
        self._penalties, self._follow_overlap = penalties, follow_overlap
        self.held_field: Tensor | None = None
        """A displacement that is added to the model's, and not optimised."""
        self._use(model, metric(fixed.values), fixed.weight(), fixed.lattice.axes_mm())

    def _use(self, model: Model, metric: Metric, weight: Tensor, axes: list[Tensor]) -> None:
        self.model, self.metric, self._fixed_weight, self._axes = model, metric, weight, axes
        self.shape = tuple(map(len, axes))
        self.similarity = self.penalty = weight.new_zeros(())
        self._calls = 0
        self._is_fused = isinstance(metric, LocalCorrelation) and kernels.can_handle(metric.fixed)
        images = [] if self._is_fused else [self._moving.values, self._moving.coverage]
        self._samplers = [make_sampler(v, axes, self._to_index) for v in images if v is not None]

    @cached_property
    def _fused(self) -> "FusedCorrelation | None":
        metric = self.metric
        if not (self._is_fused and isinstance(metric, LocalCorrelation)):
            return None

        from adagradreg.numerics.kernels.correlation import FusedCorrelation

        geometry = self._axes, self._to_index, self.held_field
        return FusedCorrelation(
            self.model.bases, metric.matrices, metric.fixed, self._moving, *geometry
        )

    def _is_overlap_due(self) -> bool:
        self._calls += 1
        return self._calls == 1 or (self._follow_overlap and self._calls % OVERLAP_EVERY == 1)

    def on(self, indices: Sequence[Tensor]) -> "Objective":
        """Return this objective on only the voxels at these indices of each axis."""
        z, y, x = (index.to(self._fixed_weight.device) for index in indices)
        picked = (slice(None), z[:, None, None], y[:, None], x)
        sampled = copy.copy(self)
        if self.held_field is not None:
            sampled.held_field = self.held_field[picked]
        sampled._use(
            self.model.on(indices),
            type(self.metric)(self.metric.fixed[picked]),
            self._fixed_weight[picked],
            [axis[index] for axis, index in zip(self._axes, indices, strict=True)],
        )
        return sampled

    def _warp(self, parameters: Tensor) -> Tensor:
        """Return the moving values at the fixed points, and bring the overlap up to date."""
        field = self.model.field(parameters)
        if self.held_field is not None:
            field += self.held_field
        warped, inside = self._samplers[0].sample(field)
        if self._is_overlap_due():
            weight = self._fixed_weight * inside
            for coverage in self._samplers[1:]:
                weight *= trust(coverage.sample(field)[0])
            self.metric.set_weight(weight)
        return warped

    def correlation(self, parameters: Tensor) -> tuple[LocalCorrelation, Tensor]:
        """Return the metric, which must be local correlation, and its window sums."""
        assert isinstance(self.metric, LocalCorrelation)
        if self._fused is None:
            return self.metric, self.metric.sums(self._warp(parameters))
        coefficients = self.model.coefficients(parameters)
        if self._is_overlap_due():
            self.metric.set_sums(*self._fused.weigh(coefficients, self._fixed_weight))
        return self.metric, self._fused.sums(coefficients)

    def mismatch(self, parameters: Tensor) -> Tensor:
        """Return the metric's loss alone."""
        if self._fused is None:
            return self.metric(self._warp(parameters))[0]
        metric, sums = self.correlation(parameters)
        return metric.terms(sums)[0]

    def __call__(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient, both per voxel of the overlap."""
        if self._fused is None:
            self.similarity, d_warped = self.metric(self._warp(parameters))
            force = self._samplers[0].pull_back(d_warped)
            gradient = self.model.adjoint(self._in_plane(force))
        else:
            metric, sums = self.correlation(parameters)
            self.similarity, terms = metric.terms(sums)
            gradient = self.model.by_parameters(self._in_plane(self._fused.gradient(terms)))
        self.penalty = torch.zeros_like(self.similarity)
        # Penalties are per voxel of the whole level: the balance does not depend on the overlap.
        for penalty in self._penalties:
            value, d_parameters = penalty(parameters)
            self.penalty = self.penalty + value / self.metric.overlap
            gradient.addcdiv_(d_parameters, self.metric.overlap)
        return self.similarity + self.penalty, gradient

    def _in_plane(self, vectors: Tensor) -> Tensor:
        if self._is_flat:
            vectors[0] = 0  # It is rounding noise, which AdaGrad would scale up.
        return vectors
