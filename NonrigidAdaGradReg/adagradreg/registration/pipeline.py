"""A whole registration: prepare, start, choose the metric, descend, extend and unfold."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
import torch

from adagradreg.core.geometry import Array, Grid
from adagradreg.core.guidance import Guidance
from adagradreg.core.linear_motion import LinearMotion
from adagradreg.core.progress import Monitor
from adagradreg.core.record import MetricChoice, Record, library_versions
from adagradreg.core.settings import Settings
from adagradreg.numerics.device import as_tensor, describe_device, with_fallback
from adagradreg.numerics.isolation import isolated
from adagradreg.registration import pinning
from adagradreg.registration.contrast import choose_metric, with_information
from adagradreg.registration.extension import extended
from adagradreg.registration.fit_bspline import as_alignment, fit_bspline, runs_along
from adagradreg.registration.header import beats_header
from adagradreg.registration.pair import Pair
from adagradreg.registration.rigid_pair import without_noise
from adagradreg.registration.schedule import Level, Schedule, base_voxel_mm, customised
from adagradreg.registration.stages import Alignment, Stages
from adagradreg.registration.start import Start, find_start
from adagradreg.registration.unfolding import unfolded

_OVERVIEW_VOXELS_ACROSS = 56
# A phase that matches this much worse than its neighbour is registered afresh.
_LED_ASTRAY = 0.2
_LED_FROM_BASE_VOXELS = 2
# Of the body's size. Breathing moves no guide this far from a right start.
_GUIDES_OVERRULE_FROM = 1 / 6


class Run(NamedTuple):
    transform: sitk.Transform
    record: Record
    pair: Pair
    dropped_mm: float | None
    """The mean size of a deformation that was only noise, and has given way to a rigid motion."""


@isolated()
def run(
    fixed: sitk.Image,
    moving: sitk.Image,
    settings: Settings,
    guidance: Guidance,
    monitor: Monitor,
    neighbour: Run | None = None,
) -> Run:
    """`neighbour` is the run for the next phase of a sequence, with the same fixed image."""

    def attempt(device: torch.device) -> Run:
        if neighbour is None or not _can_lead(neighbour, moving, device):
            return _Run(settings, guidance, monitor, device).run(fixed, moving)
        led = _Run(settings, guidance, monitor, device).run(fixed, moving, neighbour)
        own, other = (found.record.history[-1].similarity for found in (led, neighbour))
        if own - other < _LED_ASTRAY * abs(other):
            return led
        return _Run(settings, guidance, monitor, device).run(fixed, moving)

    found, fell_back = with_fallback(attempt, settings.device)
    note = " (the GPU ran out of memory)" * fell_back
    return found._replace(record=replace(found.record, device=found.record.device + note))


def _can_lead(neighbour: Run, moving: sitk.Image, device: torch.device) -> bool:
    pair, is_curved = neighbour.pair, neighbour.record.settings.stage == "deformable"
    same = (
        pair.moving.grid == Grid.of(moving) and pair.whole_fixed.values.device.type == device.type
    )
    return same and is_curved and pair.published is None


class _Run:
    def __init__(
        self, settings: Settings, guidance: Guidance, monitor: Monitor, device: torch.device
    ) -> None:
        self.settings, self.guidance, self.monitor = settings, guidance, monitor
        self.device, self.deformable = device, settings.stage == "deformable"
        self.seconds: dict[str, float] = {}
        self.readings: dict[str, str] = {}
        self.dropped_mm: float | None = None

    @contextmanager
    def _step(self, name: str, fraction: float, message: str) -> Iterator[None]:
        self.monitor.report(fraction, message)
        began = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - began

    def run(self, fixed: sitk.Image, moving: sitk.Image, neighbour: Run | None = None) -> Run:
        settings, earlier = self.settings, neighbour.pair if neighbour else None
        with self._step("prepare", 0, "Preparing the images"):
            self.pair = pair = Pair.prepare(
                fixed, moving, settings, self.guidance, self.device, self.monitor, earlier
            )
            side_mm = pair.fixed.body.side_mm
            self.finest = Schedule(pair.base_mm, side_mm, settings.quality).spline_levels()[-1]
            self.pins = pinning.pins_of(self.guidance, pair.fixed, pair.moving, self.finest.knot_mm)

        alignment, self.choice = self._follow(neighbour) if neighbour else self._search()
        if self.deformable:
            with self._step("spline", 0.25, "Deformable stage"):
                alignment = self._spline_stage(alignment)

        with self._step("finish", 0.95, "Building the transform"):
            transform = self._finished(alignment)

        self.monitor.report(1, "Done")
        record = Record(
            settings=settings,
            metric=self.choice,
            linear=LinearMotion.of(pair.linear_lps(alignment.pose), pair.fixed.grid),
            fixed_grid=pair.fixed.grid,
            moving_grid=pair.moving.grid,
            history=tuple(self.stages.history),
            seconds=self.seconds | {"total": sum(self.seconds.values())},
            device=describe_device(self.device),
            versions=library_versions(),
            guidance=self.guidance.names(),
            readings=self.readings,
        )
        return Run(transform, record, pair, self.dropped_mm)

    def _follow(self, neighbour: Run) -> tuple[Alignment, MetricChoice]:
        """Take on the neighbour's metric and pose, and its deformation if that is of use."""
        with self._step("start", 0.05, "Starting from the next phase"):
            curved, choice = self._adopted(neighbour.transform), neighbour.record.metric
            self.pair.crop_to_overlap(curved.pose)
            self._set_up_stages(keeps_detail=False)
            starts, level = (curved, Alignment(curved.pose)), self.schedule.probe_level()
            return min(starts, key=lambda at: self.stages.loss_at(at, level, choice.name)), choice

    def _adopted(self, transform: sitk.Transform) -> Alignment:
        pair = self.pair
        if not runs_along(transform, pair.fixed.grid):
            transform, residual_mm = fit_bspline(transform, pair.fixed.grid, self.finest.knot_mm)
            self.readings["initial"] = f"fitted with a B-spline, to within {residual_mm:.2g} mm"
        return as_alignment(
            transform, pair.fixed, pair.moving.frame_to_lps, pair.whole_fixed.values
        )

    def _search(self) -> tuple[Alignment, MetricChoice]:
        pair, settings = self.pair, self.settings
        with self._step("start", 0.05, "Finding the starting position"):
            prior, start = self._start()
            pair.crop_to_overlap(start.pose)
            self._set_up_stages(keeps_detail=prior.knots is not None)

        with self._step("metric", 0.15, "Comparing the contrasts"):
            alignment = replace(prior, pose=start.pose)
            choice = MetricChoice(settings.metric, settings.metric)
            if settings.metric == "auto":
                levels, probe = self.schedule.spline_levels(), self.schedule.probe_level()
                trial = [at for at in levels if at.voxel_mm > 1.9 * probe.voxel_mm] or levels[:1]
                choice = choose_metric(self.stages, alignment, trial, probe)

        kind = start.kind if self.deformable else settings.stage
        with self._step("linear", 0.2, "Linear stage"):
            alignment = replace(prior, pose=self._linear_stage(prior, start, kind, choice.name))
        return alignment, choice

    def _start(self) -> tuple[Alignment, Start]:
        """Return what is known before the images are compared, and the start found from there."""
        pair, guidance, affine = self.pair, self.guidance, self.settings.stage != "rigid"
        fixed, moving = pair.whole_fixed, pair.moving_levels.finest
        prior = Alignment(pair.fixed.header_to(pair.moving))
        if guidance.initial is not None:
            prior = self._adopted(guidance.initial)
            if prior.knots is not None:
                return prior, Start(prior.pose, "rigid", True)
        elif guidance.fixed_mask or guidance.moving_mask:
            # By itself, one vertebra matches the next.
            whole_fixed, whole_moving = (
                scan.overview(_OVERVIEW_VOXELS_ACROSS, self.device, self.monitor)
                for scan in (pair.fixed, pair.moving)
            )
            whole = find_start(whole_fixed, whole_moving, prior.pose, affine)
            prior = prior if whole.near_header else Alignment(whole.pose)
        start = find_start(fixed, moving, prior.pose, affine, search=guidance.initial is None)
        pair.start_score = start.score if guidance.initial is None else None
        if guidance.guides is not None and self.pins is not None:
            box, misses_mm = fixed.lattice.box, pinning.guide_misses_mm(self.pins, start.pose)
            if np.median(misses_mm) > _GUIDES_OVERRULE_FROM * box.side_mm:
                prior = Alignment(pinning.steered(prior.pose, self.pins, box, "rigid"))
                start = find_start(fixed, moving, prior.pose, affine, search=False)
        return prior, start

    def _set_up_stages(self, keeps_detail: bool) -> None:
        pair, finest = self.pair, self.pair.fixed_levels.finest
        self.schedule = Schedule(
            pair.base_mm,
            finest.lattice.box.side_mm,
            self.settings.quality,
            base_voxel_mm(pair.fixed, pair.moving, "standard"),
        )
        self.stages = Stages(
            pair.fixed_levels,
            pair.moving_levels,
            self.settings,
            self.monitor,
            pins=self.pins,
            keeps_detail=keeps_detail,
        )
        if pair.published:
            self.stages.intensity_range = pair.published.window[1] - pair.published.window[0]
            if pair.published.in_half_extents:
                half_extent_mm = as_tensor(pair.fixed.lattice.box.extent_mm / 2)
                self.stages.unit_mm = half_extent_mm.view(3, 1, 1, 1).to(finest.values)

    def _linear_stage(self, prior: Alignment, start: Start, kind: str, metric: str) -> Array:
        # Neither paper has a linear stage, and a deformation to go on from has had its own.
        if self.deformable and start.near_header and (self.pair.published or prior.knots):
            return prior.pose
        # Plain, so that every optimizer begins its spline from the same place.
        stages = self.stages.plain() if self.deformable else self.stages
        levels = customised(self.schedule.linear_levels(self.deformable), stages.settings)
        found = replace(prior, pose=start.pose)
        for level in self._announced(
            levels, "Linear level", 0.2, 0.25 if self.deformable else 0.95
        ):
            found = stages.linear(found, kind, level, metric)
        if start.near_header and not beats_header(stages, found, prior, levels[-1], metric):
            found = prior
        if self.deformable or self.pins is None or prior.knots is not None:
            return found.pose
        box = self.pair.fixed.body
        return pinning.guided_pose(found.pose, self.pins, box, kind, self.pair.base_mm)

    def _spline_stage(self, alignment: Alignment) -> Alignment:
        published, schedule = self.pair.published, self.schedule
        levels = published.levels if published else schedule.spline_levels()
        levels = customised(levels, self.settings)
        if alignment.knots is not None and not self.stages.keeps_detail:
            # The neighbouring phase has found what the coarse levels would.
            levels = [
                at for at in levels if at.voxel_mm <= _LED_FROM_BASE_VOXELS * schedule.base_mm
            ]
        is_ct = self.pair.fixed.intensities.water is not None
        first_fine = next(
            level for level in levels if level is levels[-1] or not schedule.is_coarse(level)
        )
        for level in self._announced(levels, "Level", 0.25, 0.95):
            # On CT, a narrow window alone lowers the correlation.
            if level is first_fine and self.settings.quality == "fine" and not is_ct:
                self.choice = with_information(self.choice, self.stages.history)
            metric = self.choice.coarse if schedule.is_coarse(level) else self.choice.name
            alignment = self.stages.spline(alignment, level, metric)
        if published or self.guidance.guides is not None or self.stages.keeps_detail:
            return alignment
        alignment, self.dropped_mm = without_noise(self.stages, alignment, schedule.probe_level())
        return alignment

    def _finished(self, alignment: Alignment) -> sitk.Transform:
        pair, pose = self.pair, alignment.pose
        if alignment.knots is None or alignment.coefficients is None:
            return pair.transform(pose, None)
        coefficients, knots = extended(
            alignment.coefficients, alignment.knots, pair.fixed.lattice.box
        )
        coefficients = unfolded(coefficients, knots, self.monitor)
        if self.pins is not None:
            coefficients = pinning.settled(
                coefficients, knots, pose, self.pins, pair.base_mm, self.monitor
            )
        return pair.transform(pose, pair.fixed.spline_in_lps(coefficients, knots))

    def _announced(
        self, levels: list[Level], label: str, first: float, last: float
    ) -> Iterator[Level]:
        """Yield the levels, giving each its share of the progress from `first` to `last`."""
        work = np.cumsum([0, *(level.iterations / level.voxel_mm**2 for level in levels)])
        marks = (first + (last - first) * work / work[-1]).tolist()
        for number, level in enumerate(levels, 1):
            message = f"{label} {number} of {len(levels)}"
            self.monitor.report(marks[number - 1], message, marks[number])
            yield level
