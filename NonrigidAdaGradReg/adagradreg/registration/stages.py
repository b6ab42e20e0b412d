"""The linear and the spline stage, level by level."""

import math
import time
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from torch import Tensor

from adagradreg.core import catalog
from adagradreg.core.errors import InputError, RegistrationError
from adagradreg.core.geometry import Array, Box
from adagradreg.core.progress import Monitor
from adagradreg.core.record import LevelRecord
from adagradreg.core.settings import Settings
from adagradreg.numerics import spline
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.linear import LinearModel
from adagradreg.numerics.objective import Objective, Penalty
from adagradreg.numerics.pins import Pins, Projection
from adagradreg.numerics.problem import Problem
from adagradreg.numerics.regularizers.airlab import NormalisedDiffusion
from adagradreg.numerics.volume import Volume
from adagradreg.registration.descent import descend
from adagradreg.registration.pinning import projection
from adagradreg.registration.pyramid import Pyramid
from adagradreg.registration.schedule import Level

MAX_KNOTS = 20_000_000
_DENSE_FROM_BASE_VOXELS = 2.5
_FOLLOW_OVERLAP_VOXELS = 100_000


@dataclass(frozen=True)
class Alignment:
    """The mapping `pose(x + spline(x))`, from the fixed frame to the moving frame."""

    pose: Array
    knots: Lattice | None = None
    coefficients: Tensor | None = None

    def field(self, points: Lattice) -> Tensor | None:
        if self.knots is None or self.coefficients is None:
            return None
        return spline.SplineModel(self.knots, points, self.coefficients).field(self.coefficients)


@dataclass
class Stages:
    fixed: Pyramid
    moving: Pyramid
    settings: Settings
    monitor: Monitor
    history: list[LevelRecord] = field(default_factory=list)
    unit_mm: Tensor | None = None
    """Half the fixed image's extent, if steps and weights are in AboArab's units."""
    intensity_range: float = 1.0
    """The stored values that 0 to 1 stands for, in a paper's recipe."""
    pins: Pins | None = None
    keeps_detail: bool = False
    """The start is finer than the first levels, which then only add their change to it."""

    def plain(self) -> "Stages":
        """Return these stages with the default optimizer, for work that all methods share."""
        return replace(self, settings=Settings(stage=self.settings.stage), unit_mm=None)

    def linear(self, start: Alignment, kind: str, level: Level, metric: str) -> Alignment:
        """Return the alignment after one level of rigid or affine descent."""
        objective, model = self.linear_objective(start, kind, level, metric)
        parameters = model.at_rest()
        self._descend(objective, parameters, level, kind, metric)
        return replace(start, pose=start.pose @ model.matrix(parameters))

    def loss_at(self, alignment: Alignment, level: Level, metric: str) -> float:
        objective, model = self.linear_objective(alignment, "rigid", level, metric)
        return float(objective.mismatch(model.at_rest()))

    def linear_objective(
        self, start: Alignment, kind: str, level: Level, metric: str
    ) -> tuple[Objective, LinearModel]:
        fixed, moving = self.fixed.at(level.voxel_mm), self.moving.dense_at(level.voxel_mm)
        model = LinearModel("flat " * fixed.is_flat + kind, fixed.lattice, fixed.values)
        follow = fixed.values.numel() < _FOLLOW_OVERLAP_VOXELS
        metric_type = catalog.METRICS[metric].load()
        objective = Objective(model, metric_type, fixed, moving, start.pose, (), follow)
        objective.held_field = start.field(fixed.lattice)
        return objective, model

    def spline(self, start: Alignment, level: Level, metric: str) -> Alignment:
        objective, knots, coefficients = self.spline_objective(start, level, metric)
        whole, before = start.knots if self.keeps_detail else None, coefficients.clone()
        project = None
        if self.pins is not None:
            project = projection(self.pins, knots, start.pose, coefficients, level.voxel_mm)
            if whole is not None and start.coefficients is not None:
                project.hold(start.coefficients, whole, coefficients)
            project(coefficients)
        self._descend(objective, coefficients, level, "deformable", metric, project)
        if whole is None or start.coefficients is None:
            return Alignment(start.pose, knots, coefficients)
        kept = start.coefficients
        if (knots.spacing_mm < 0.99 * whole.spacing_mm).any():
            finer = spline.knots_over(whole.box.grown(-1.5 * whole.spacing_mm), knots.spacing_mm)
            kept, whole = spline.refitted(kept, whole, finer), finer
        change = spline.refitted(coefficients - before, knots, whole)
        return Alignment(start.pose, whole, kept + change)

    def spline_objective(
        self, start: Alignment, level: Level, metric: str
    ) -> tuple[Objective, Lattice, Tensor]:
        """Return a level's objective, its knots, and the coefficients that continue `start`."""
        fixed, moving = self._volumes(level)
        region = fixed.lattice.box
        spacing_mm = level.knot_mm * np.array(level.aspect or (1.0, 1.0, 1.0))
        if fixed.is_flat:
            spacing_mm[0] = region.extent_mm[0]
        knots = spline.knots_over(region, spacing_mm)
        if math.prod(knots.shape) > MAX_KNOTS:
            raise InputError(
                f"The spline would be over the limit of {MAX_KNOTS:,} knots; "
                "check the images' spacing, or use the recipe auto."
            )
        if start.knots is None or start.coefficients is None:
            coefficients = fixed.values.new_zeros(3, *knots.shape)
        else:
            coefficients = spline.refitted(start.coefficients, start.knots, knots)
        metric_type = catalog.METRICS[metric].load()
        weight = metric_type.regularizer_weight if level.weight is None else level.weight
        objective = Objective(
            spline.SplineModel(knots, fixed.lattice, fixed.values),
            metric_type,
            fixed,
            moving,
            start.pose,
            [self._regularizer(knots, region, level, self.settings.stiffness * weight)]
            if weight
            else [],
            follow_overlap=fixed.values.numel() < _FOLLOW_OVERLAP_VOXELS,
        )
        if self.keeps_detail and (held := start.field(fixed.lattice)) is not None:
            objective.held_field = held.sub_(objective.model.field(coefficients))
        return objective, knots, coefficients

    def _volumes(self, level: Level) -> tuple[Volume, Volume]:
        fixed, moving = self.fixed.finest, self.moving.finest
        if level.blur_mm is not None:
            return fixed.blurred(level.blur_mm), moving.blurred(level.blur_mm)
        if level.aspect is not None:
            voxel_mm = level.voxel_mm * np.array(level.aspect)
            return fixed.shrunk(voxel_mm), moving.shrunk(voxel_mm)
        dense = level.voxel_mm > _DENSE_FROM_BASE_VOXELS * self.moving.base_mm
        moving_at = self.moving.dense_at if dense else self.moving.at
        return self.fixed.at(level.voxel_mm), moving_at(level.voxel_mm)

    def _regularizer(self, knots: Lattice, region: Box, level: Level, weight: float) -> Penalty:
        if (
            self.unit_mm is not None
            and level.weight is not None
            and self.settings.regularizer == "diffusion"
        ):
            voxel_mm = level.voxel_mm * np.array(level.aspect)
            return NormalisedDiffusion(knots, region, weight, voxel_mm, self.unit_mm)
        regularizer: Penalty = catalog.REGULARIZERS[self.settings.regularizer].load()(
            knots, region, weight
        )
        return regularizer

    def _descend(
        self,
        objective: Objective,
        parameters: Tensor,
        level: Level,
        stage: str,
        metric: str,
        project: Projection | None = None,
    ) -> None:
        began, settings = time.perf_counter(), self.settings
        unit_mm = self.unit_mm if stage == "deformable" and level.step is not None else None
        # The papers' steps and sigmoid are for the gradient as it comes; Qiao's, in stored units.
        scale = None if unit_mm is None else 1.0
        if (settings.recipe, settings.optimizer) == ("qiao2014", "asgd"):
            scale = self.intensity_range**2 if metric == "msd" else 1.0
        problem = Problem(
            objective, settings.samples, settings.seed + len(self.history), scale, unit_mm
        )
        if unit_mm is not None:
            parameters /= unit_mm
        after_step = project and partial(project, unit_mm=unit_mm)
        descent = descend(problem, parameters, level, settings, self.monitor, after_step)
        if unit_mm is not None:
            parameters *= unit_mm
        self.history.append(
            LevelRecord(
                stage=stage,
                metric=metric,
                voxel_mm=level.voxel_mm,
                knot_mm=level.knot_mm if stage == "deformable" else None,
                parameters=parameters.numel(),
                losses=tuple(descent.losses),
                gains=tuple(descent.gains),
                similarity=float(problem.current.similarity),
                regularizer=float(problem.current.penalty),
                seconds=time.perf_counter() - began,
                estimation_seconds=descent.estimation_seconds,
            )
        )


def shared_region(fixed: Volume, moving: Volume, pose: Array) -> Box:
    """Return the part of the fixed box that the moving one covers, with room for deformation."""
    covered = moving.lattice.box.mapped(np.linalg.inv(pose))
    if ((fixed.lattice.box & covered).extent_mm <= 0).any():
        raise RegistrationError(
            "No position makes the images overlap; check that they show the same anatomy."
        )
    return fixed.lattice.box & covered.grown(0.05 * covered.side_mm)
