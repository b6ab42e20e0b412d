"""The linear and the spline stage, level by level."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from adagradreg.core import catalog
from adagradreg.core.errors import RegistrationError
from adagradreg.core.geometry import Array, Box
from adagradreg.core.progress import Monitor
from adagradreg.core.record import LevelRecord
from adagradreg.core.settings import Settings
from adagradreg.numerics import spline
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.linear import LinearModel
from adagradreg.numerics.objective import Objective
from adagradreg.numerics.volume import Volume
from adagradreg.registration.descent import descend
from adagradreg.registration.pyramid import Pyramid
from adagradreg.registration.schedule import Level

_DENSE_FROM_BASE_VOXELS = 2.5
_FOLLOW_OVERLAP_VOXELS = 100_000


@dataclass(frozen=True)
class Alignment:
    """The mapping `pose(x + spline(x))`, from the fixed frame to the moving frame."""

    pose: Array
    knots: Lattice | None = None
    coefficients: Tensor | None = None


@dataclass
class Stages:
    fixed: Pyramid
    moving: Pyramid
    settings: Settings
    monitor: Monitor
    history: list[LevelRecord] = field(default_factory=list)

    def linear(self, start: Array, kind: str, level: Level, metric: str) -> Array:
        """Return the pose after one level of rigid or affine descent."""
        objective, model = self._linear_objective(start, kind, level, metric)
        parameters = model.at_rest()
        self._descend(objective, parameters, level, kind, metric)
        return np.asarray(start @ model.matrix(parameters))

    def loss_at(self, pose: Array, level: Level, metric: str) -> float:
        objective, model = self._linear_objective(pose, "rigid", level, metric)
        return float(objective(model.at_rest())[0])

    def _linear_objective(
        self, pose: Array, kind: str, level: Level, metric: str
    ) -> tuple[Objective, LinearModel]:
        fixed, moving = self.fixed.at(level.voxel_mm), self.moving.dense_at(level.voxel_mm)
        model = LinearModel(kind, fixed.lattice, fixed.values)
        follow = fixed.values.numel() < _FOLLOW_OVERLAP_VOXELS
        return Objective(
            model, catalog.METRICS[metric].load(), fixed, moving, pose, (), follow
        ), model

    def spline(self, start: Alignment, level: Level, metric: str) -> Alignment:
        objective, knots, coefficients = self.spline_objective(start, level, metric)
        self._descend(objective, coefficients, level, "deformable", metric)
        return Alignment(start.pose, knots, coefficients)

    def spline_objective(
        self, start: Alignment, level: Level, metric: str
    ) -> tuple[Objective, Lattice, Tensor]:
        """Return a level's objective, its knots, and the coefficients that continue `start`."""
        fixed = self.fixed.at(level.voxel_mm)
        region = fixed.lattice.box
        knots = spline.knots_over(region, np.full(3, level.knot_mm))
        if start.knots is None or start.coefficients is None:
            coefficients = fixed.values.new_zeros(3, *knots.shape)
        else:
            coefficients = spline.refitted(start.coefficients, start.knots, knots)
        dense = level.voxel_mm > _DENSE_FROM_BASE_VOXELS * self.moving.base_mm
        metric_type = catalog.METRICS[metric].load()
        regularizer = catalog.REGULARIZERS[self.settings.regularizer].load()
        objective = Objective(
            spline.SplineModel(knots, fixed.lattice, fixed.values),
            metric_type,
            fixed,
            (self.moving.dense_at if dense else self.moving.at)(level.voxel_mm),
            start.pose,
            [regularizer(knots, region, self.settings.stiffness * metric_type.regularizer_weight)],
            follow_overlap=fixed.values.numel() < _FOLLOW_OVERLAP_VOXELS,
        )
        return objective, knots, coefficients

    def _descend(
        self, objective: Objective, parameters: Tensor, level: Level, stage: str, metric: str
    ) -> None:
        losses = descend(objective, parameters, level, self.settings, self.monitor)
        knot_mm = level.knot_mm if stage == "deformable" else None
        self.history.append(LevelRecord(stage, metric, level.voxel_mm, knot_mm, tuple(losses)))


def shared_region(fixed: Volume, moving: Volume, pose: Array) -> Box:
    """Return the part of the fixed box that the moving one covers, with room for deformation."""
    covered = moving.lattice.box.mapped(np.linalg.inv(pose))
    if ((fixed.lattice.box & covered).extent_mm <= 0).any():
        raise RegistrationError(
            "No position makes the images overlap; check that they show the same anatomy."
        )
    return fixed.lattice.box & covered.grown(0.05 * covered.side_mm)
