"""Gathering the evidence about a transform, ours or another program's."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from adagradreg.api.inputs import Inputs, Sources
from adagradreg.core import presets, transforms
from adagradreg.core.evidence import Evidence
from adagradreg.core.geometry import Grid
from adagradreg.core.guidance import Guidance
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import Settings
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Focus, Tolerances, Verdict, judge
from adagradreg.files.images import ImageLike

if TYPE_CHECKING:
    from adagradreg.quality.inspection import Sketch


def check(fixed: ImageLike, moving: ImageLike, transform: Any, **arguments: Any) -> Verdict:
    """Judge any transform from fixed to moving. The keywords are those of `register`."""
    sources, settings = Sources.split(arguments)
    resolved = presets.resolve(**settings)
    inputs, given = Inputs.read_to_check(fixed, moving, transform, sources, resolved.landmark_space)
    evidence = evidence_for(given, inputs, resolved, Monitor())
    tre = None
    if inputs.pairs is not None:
        mapped_lps = transforms.map_points(given, inputs.pairs.fixed_lps)
        tre = Tre.of(inputs.pairs, mapped_lps, inputs.guided)
    tolerances = Tolerances.of(resolved, Grid.of(inputs.fixed), Grid.of(inputs.moving))
    return judge(evidence, tre, tolerances, Focus.of(inputs.focus, evidence))


def evidence_for(
    transform: sitk.Transform, inputs: Inputs, settings: Settings, monitor: Monitor
) -> Evidence:
    """Our own results cannot fold. Any other may, between the points of a sketch."""
    from adagradreg.quality.folds import jacobian_as_given
    from adagradreg.quality.inspection import sketch_for

    images, device = (inputs.fixed, inputs.moving), settings.device
    sketch = sketch_for(device, *images, transform, settings, inputs.guidance)
    jacobian = jacobian_as_given(device, transform, Grid.of(images[0]), Grid.of(images[1]))
    return replace(gather(sketch, transform, inputs, settings, monitor), jacobian=jacobian)


def gather(
    sketch: "Sketch",
    transform: sitk.Transform,
    inputs: Inputs,
    settings: Settings,
    monitor: Monitor,
    dropped_mm: float | None = None,
) -> Evidence:
    from adagradreg.quality.inspection import inspect

    grids, guidance = (Grid.of(inputs.fixed), Grid.of(inputs.moving)), inputs.guidance
    evidence = replace(
        inspect(settings.device, sketch, transform, grids[0]),
        masked=bool(guidance.fixed_mask or guidance.moving_mask),
        dropped_mm=dropped_mm,
    )
    if any(inputs.segmentations) or guidance.rigid:
        from adagradreg.quality.structures import measure_structures, rigid_misses_mm

        evidence = replace(
            evidence,
            structures=measure_structures(transform, grids, *inputs.segmentations),
            both_segmented=all(inputs.segmentations),
            rigid_misses_mm=rigid_misses_mm(transform, grids[0], guidance.rigid),
        )
    if (guides := guidance.guides) is not None:
        misses = Tre.of(guides, transforms.map_points(transform, guides.fixed_lps)).after.distances
        # Sorted, so that of two guides with one name the worse is kept.
        worst = sorted(zip(guides.names, misses.tolist(), strict=True))
        evidence = replace(evidence, guide_misses_mm=dict(worst))
    if settings.inverse_consistency:
        evidence = _with_round_trips(evidence, transform, inputs, settings, monitor)
    return evidence


def _with_round_trips(
    evidence: Evidence,
    transform: sitk.Transform,
    inputs: Inputs,
    settings: Settings,
    monitor: Monitor,
) -> Evidence:
    """Register the other way. A numerical inverse would be consistent by construction."""
    from adagradreg.registration.mapping import carry_points
    from adagradreg.registration.pipeline import run

    given, initial, guides = inputs.guidance, None, inputs.guidance.guides
    fixed = Grid.of(inputs.fixed)
    if given.initial is not None or transforms.change_of_unit(transform, fixed) != 1:
        # The user did not trust the search, but the deformation must be found anew.
        initial = transforms.compose(np.linalg.inv(transforms.linear_part(transform, fixed)), None)
    if guides is not None:
        guides = replace(guides, fixed_lps=guides.moving_lps, moving_lps=guides.fixed_lps)
    guidance = Guidance(given.moving_mask, given.fixed_mask, initial, guides)
    reverse = run(inputs.moving, inputs.fixed, settings, guidance, monitor)[0]
    points_lps = evidence.maps.grid.points_lps()
    back_lps = carry_points(reverse, transforms.map_points(transform, points_lps))
    trips_mm = np.linalg.norm(back_lps - points_lps, axis=1)
    known = np.isfinite(evidence.maps["doubt_mm"]).ravel()
    return evidence.with_map("round_trip_mm", np.where(known, trips_mm, np.nan))
