"""The loss of one pyramid level, and its gradient, for any model."""

from collections.abc import Callable, Sequence
from typing import Protocol

from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.metrics.base import Metric
from adagradreg.numerics.sampler import make_sampler
from adagradreg.numerics.volume import Volume, trust

Penalty = Callable[[Tensor], tuple[Tensor, Tensor]]


class Model(Protocol):
    def field(self, parameters: Tensor) -> Tensor: ...

    def adjoint(self, force: Tensor) -> Tensor: ...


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
        fixed, moving, pose = metric.prepare(fixed, moving, pose)
        axes, to_index = fixed.lattice.axes_mm(), moving.lattice.mm_to_index @ pose
        self.model = model
        self.metric = metric(fixed.values)
        self._penalties = penalties
        self._fixed_weight = fixed.weight()
        self._sampler = make_sampler(moving.values, axes, to_index)
        self._coverage = (
            None if moving.coverage is None else make_sampler(moving.coverage, axes, to_index)
        )
        self._follow_overlap = follow_overlap
        self._overlap_is_due = True

    def warp(self, parameters: Tensor) -> Tensor:
        """Return the moving values at the fixed points, and bring the overlap up to date."""
        field = self.model.field(parameters)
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
        loss, d_warped = self.metric(self.warp(parameters))
        gradient = self.model.adjoint(self._sampler.pull_back(d_warped))
        # Penalties are per voxel of the whole level, so the balance does not depend on the overlap.
        for penalty in self._penalties:
            value, d_parameters = penalty(parameters)
            loss = loss + value / self.metric.overlap
            gradient.addcdiv_(d_parameters, self.metric.overlap)
        return loss, gradient
