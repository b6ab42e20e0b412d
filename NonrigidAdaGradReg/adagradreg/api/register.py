"""Registering one pair of images."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from adagradreg.api.checking import evidence_for, gather
from adagradreg.api.inputs import Inputs, Sources
from adagradreg.api.result import Result
from adagradreg.core import presets
from adagradreg.core.evidence import Evidence
from adagradreg.core.geometry import Grid
from adagradreg.core.linear_motion import LinearMotion
from adagradreg.core.progress import CancelCallback, Monitor, ProgressCallback
from adagradreg.core.record import Record
from adagradreg.core.settings import Settings
from adagradreg.core.transforms import compose
from adagradreg.files.images import ImageLike
from adagradreg.files.metadata import dimension_of

if TYPE_CHECKING:
    from adagradreg.registration.pipeline import Run


def register(
    fixed: ImageLike,
    moving: ImageLike,
    *,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **arguments: Any,
) -> Result:
    """Find the transform that maps points of the fixed image to the moving image.

    The images are SimpleITK images or paths. These keywords only measure the result:
    `fixed_landmarks`, `moving_landmarks`, `fixed_segmentation`, `moving_segmentation`, `focus`.
    These correct it: `fixed_mask`, `moving_mask`, `initial`, `fixed_guides`, `moving_guides`,
    `rigid`. Others are settings, such as `preset="lung"`.

    `progress` is called with a `Progress`; once `cancel` returns true, the run ends with
    `Cancelled`. Anything unusable raises `InputError` before the work starts.
    """
    sources, settings = Sources.split(arguments)
    resolved = presets.resolve(**settings)
    inputs = Inputs.read(fixed, moving, sources, resolved.landmark_space)
    return register_inputs(inputs, resolved, Monitor(progress, cancel))


def register_inputs(inputs: Inputs, settings: Settings, monitor: Monitor) -> Result:
    return register_after(None, inputs, settings, monitor)[0]


def register_after(
    neighbour: "Run | None", inputs: Inputs, settings: Settings, monitor: Monitor
) -> tuple[Result, "Run"]:
    """Also return the run, which the next phase of a sequence can start from."""
    from adagradreg.quality.inspection import Sketch
    from adagradreg.registration.pipeline import run

    both_ways = settings.inverse_consistency
    forward = monitor.part(0, 0.5) if both_ways else monitor
    found = run(inputs.fixed, inputs.moving, settings, inputs.guidance, forward, neighbour)
    transform, record, sketch = found.transform, found.record, Sketch.of(found.pair)
    gathering = partial(gather, sketch, transform, inputs, settings, dropped_mm=found.dropped_mm)
    evidence: Evidence | partial[Evidence] = (
        gathering(monitor.part(0.5, 1, "Other way")) if both_ways else partial(gathering, Monitor())
    )
    return _result(transform, record, inputs, evidence), found


def unmoved(inputs: Inputs, like: "Run") -> Result:
    """Return the result for a sequence's phase that is the reference itself."""
    identity, grid, settings = compose(np.eye(4), None), Grid.of(inputs.fixed), like.record.settings
    linear, seconds = LinearMotion.of(np.eye(4), grid), {"total": 0.0}
    record = replace(like.record, linear=linear, moving_grid=grid, history=(), seconds=seconds)
    evidence = partial(
        evidence_for, identity, inputs, replace(settings, inverse_consistency=False), Monitor()
    )
    return _result(identity, record, inputs, evidence)


def _result(transform: sitk.Transform, record: Record, inputs: Inputs, evidence: Any) -> Result:
    return Result(
        transform,
        replace(
            record, readings=inputs.readings | record.readings, dimension=dimension_of(inputs.fixed)
        ),
        inputs.pairs,
        guides=inputs.guided,
        evidence=evidence,
        focus=inputs.focus,
        fixed=inputs.fixed,
        moving=inputs.moving,
        inputs=inputs.paths,
    )
