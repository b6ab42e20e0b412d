"""A whole registration: prepare, start, choose the metric, descend, extend and unfold."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import SimpleITK as sitk
import torch

from adagradreg.core import transforms
from adagradreg.core.geometry import Array
from adagradreg.core.linear_motion import LinearMotion
from adagradreg.core.progress import Monitor
from adagradreg.core.record import MetricChoice, Record, library_versions
from adagradreg.core.settings import Settings
from adagradreg.numerics.device import as_tensor, choose_device, describe_device
from adagradreg.registration.contrast import choose_metric
from adagradreg.registration.extension import extended
from adagradreg.registration.header import beats_header
from adagradreg.registration.papers import paper
from adagradreg.registration.pyramid import Pyramid
from adagradreg.registration.scan import Scan
from adagradreg.registration.schedule import Level, Schedule, base_voxel_mm, customised
from adagradreg.registration.stages import Alignment, Stages, shared_region
from adagradreg.registration.start import Start, find_start
from adagradreg.registration.unfolding import unfolded


@torch.inference_mode()
def run(
    fixed_image: sitk.Image, moving_image: sitk.Image, settings: Settings, monitor: Monitor
) -> tuple[sitk.Transform, Record]:
    device = choose_device(settings.device)
    seconds: dict[str, float] = {}

    @contextmanager
    def step(name: str, fraction: float, message: str) -> Iterator[None]:
        monitor.report(fraction, message)
        began = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - began

    with step("prepare", 0, "Preparing the images"):
        published = paper(settings.recipe, fixed_image, moving_image)
        fixed, moving = (
            Scan(image, settings, published.window if published else None)
            for image in (fixed_image, moving_image)
        )
        base_mm = base_voxel_mm(fixed, moving, settings.quality)
        finest_mm = published.base_mm if published else base_mm
        fixed_base, moving_base = (
            scan.volume(finest_mm, device, monitor) for scan in (fixed, moving)
        )

    with step("start", 0.05, "Finding the starting position"):
        header = fixed.header_to(moving)
        start = find_start(fixed_base, moving_base, header, settings.stage != "rigid")
        fixed_base = fixed_base.cropped(shared_region(fixed_base, moving_base, start.pose))

    schedule = Schedule(base_mm, fixed_base.lattice.box.side_mm, settings.quality)
    stages = Stages(Pyramid(fixed_base, base_mm), Pyramid(moving_base, base_mm), settings, monitor)
    if published:
        stages.intensity_range = published.window[1] - published.window[0]
    if settings.recipe == "aboarab2021":
        stages.unit_mm = (
            as_tensor(fixed.lattice.box.extent_mm / 2).view(3, 1, 1, 1).to(fixed_base.values)
        )
    with step("metric", 0.15, "Comparing the contrasts"):
        choice = MetricChoice(settings.metric, settings.metric)
        if settings.metric == "auto":
            choice = choose_metric(
                stages, Alignment(start.pose), schedule.spline_levels()[:2], schedule.probe_level()
            )

    deformable = settings.stage == "deformable"
    kind = start.kind if deformable else settings.stage
    with step("linear", 0.2, "Linear stage"):
        if deformable and published and start.near_header:
            pose = header  # Neither paper has a linear stage.
        else:
            pose = _linear_stage(stages, schedule, start, header, kind, choice.name)

    alignment = Alignment(pose)
    if deformable:
        with step("spline", 0.25, "Deformable stage"):
            levels = customised(
                published.levels if published else schedule.spline_levels(), settings
            )
            for level in _announced(levels, monitor, "Level", 0.25, 0.95):
                metric = choice.coarse if schedule.is_coarse(level) else choice.name
                alignment = stages.spline(alignment, level, metric)

    with step("finish", 0.95, "Building the transform"):
        spline = None
        if alignment.knots is not None and alignment.coefficients is not None:
            coefficients, knots = extended(
                alignment.coefficients, alignment.knots, fixed.lattice.box
            )
            spline = fixed.spline_in_lps(unfolded(coefficients, knots, monitor), knots)
        linear_lps = moving.frame_to_lps @ alignment.pose @ np.linalg.inv(fixed.frame_to_lps)
        transform = transforms.compose(linear_lps, spline)

    monitor.report(1, "Done")
    return transform, Record(
        settings=settings,
        metric=choice,
        linear=LinearMotion.of(kind, linear_lps, fixed.grid),
        fixed_grid=fixed.grid,
        moving_grid=moving.grid,
        history=tuple(stages.history),
        seconds=seconds | {"total": sum(seconds.values())},
        device=describe_device(device),
        versions=library_versions(),
    )


def _linear_stage(
    stages: Stages, schedule: Schedule, start: Start, header: Array, kind: str, metric: str
) -> Array:
    before_spline = stages.settings.stage == "deformable"
    pose, levels = start.pose, schedule.linear_levels(before_spline)
    if before_spline:
        # So that every optimizer begins its spline from the same place.
        stages = stages.plain()
    levels = customised(levels, stages.settings)
    for level in _announced(
        levels, stages.monitor, "Linear level", 0.2, 0.25 if before_spline else 0.95
    ):
        pose = stages.linear(pose, kind, level, metric)
    keep = start.near_header and not beats_header(stages, pose, header, levels[-1], metric)
    return header if keep else pose


def _announced(
    levels: list[Level], monitor: Monitor, label: str, first: float, last: float
) -> Iterator[Level]:
    """Yield the levels, giving each its share of the progress from `first` to `last`."""
    work = np.cumsum([0, *(level.iterations / level.voxel_mm**2 for level in levels)])
    marks = (first + (last - first) * work / work[-1]).tolist()
    for number, level in enumerate(levels, 1):
        monitor.report(marks[number - 1], f"{label} {number} of {len(levels)}", marks[number])
        yield level
