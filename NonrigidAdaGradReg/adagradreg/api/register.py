"""Registering one pair of images."""

from functools import partial
from typing import Any

from adagradreg.api.checking import gather
from adagradreg.api.inputs import Inputs, Sources
from adagradreg.api.result import Result
from adagradreg.core import presets
from adagradreg.core.evidence import Evidence
from adagradreg.core.progress import CancelCallback, Monitor, ProgressCallback
from adagradreg.core.settings import Settings
from adagradreg.files.images import ImageLike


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
    return register_inputs(Inputs.read(fixed, moving, sources), resolved, Monitor(progress, cancel))


def register_inputs(inputs: Inputs, settings: Settings, monitor: Monitor) -> Result:
    from adagradreg.quality.inspection import Sketch
    from adagradreg.registration.pipeline import run

    both_ways = settings.inverse_consistency
    forward = monitor.part(0, 0.5) if both_ways else monitor
    transform, record, pair = run(inputs.fixed, inputs.moving, settings, inputs.guidance, forward)
    sketch = Sketch.of(pair)
    del pair
    gathering = partial(gather, sketch, transform, inputs, settings)
    evidence: Evidence | partial[Evidence] = (
        gathering(monitor.part(0.5, 1, "Other way")) if both_ways else partial(gathering, Monitor())
    )
    return Result(
        transform,
        record,
        inputs.pairs,
        guides=inputs.guided,
        evidence=evidence,
        focus=inputs.focus,
        fixed=inputs.fixed,
        moving=inputs.moving,
    )
