"""The loss of one pyramid level, and its gradient, for any model."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.metrics.base import Metric
from adagradreg.numerics.model import Model
from adagradreg.numerics.sampler import make_sampler
from adagradreg.numerics.volume import Volume, trust

Penalty = Callable[[Tensor], tuple[Tensor, Tensor]]


class Objective:
    """Compares fixed(x) with moving(pose(x + field(x))). A call reads nothing back to the host.

    The overlap is found on the first call. With `follow_overlap` it is found on every call,
    which matters where the points still move by whole voxels.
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
        self._sampler = make_sampler(self._moving.values, axes, self._to_index)
        coverage = self._moving.coverage
        self._coverage = None if coverage is None else make_sampler(coverage, axes, self._to_index)
        self._overlap_is_due = True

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

    def warp(self, parameters: Tensor) -> Tensor:
        """Return the moving values at the fixed points, and bring the overlap up to date."""
        field = self.model.field(parameters)
        if self.held_field is not None:
            field += self.held_field
        warped, inside = self._sampler.sample(field)
        if self._overlap_is_due:
            weight = self._fixed_weight * inside
            if self._coverage is not None:
                weight *= trust(self._coverage.sample(field)[0])
            self.metric.set_weight(weight)
            self._overlap_is_due = self._follow_overlap
        return warped

    def __call__(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient, both per voxel of the overlap."""
        self.similarity, d_warped = self.metric(self.warp(parameters))
        force = self._sampler.pull_back(d_warped)
        if self._is_flat:
            force[0] = 0  # It is rounding noise, which AdaGrad would scale up.
        gradient = self.model.adjoint(force)
        self.penalty = torch.zeros_like(self.similarity)
        # Penalties are per voxel of the whole level: the balance does not depend on the overlap.
        for penalty in self._penalties:
            value, d_parameters = penalty(parameters)
            self.penalty = self.penalty + value / self.metric.overlap
            gradient.addcdiv_(d_parameters, self.metric.overlap)
        return self.similarity + self.penalty, gradient
