"""Comparing the images through any transform node."""

from dataclasses import replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from adagradreg.core import presets
from adagradreg.core.errors import InputError
from adagradreg.core.pair_memory import PairMemory
from adagradreg.core.verdict import Verdict
from NonrigidAdaGradRegLib import findings, landmarks, regions, transforms
from NonrigidAdaGradRegLib.job import Request, Steps
from NonrigidAdaGradRegLib.registration import Inputs, Outputs, check_ready, for_worker, read_pair
from NonrigidAdaGradRegLib.session import Session


def check_steps(
    session: Session, inputs: Inputs, transform: Any, settings: dict[str, Any], show: bool = False
) -> Steps[Verdict]:
    if not isinstance(transform, slicer.vtkMRMLTransformNode):
        raise InputError(_("The transform must be a transform node."))
    inputs = replace(inputs, sources=replace(inputs.sources, initial=None))
    options = {"settings": for_worker(settings)}
    check_ready(session, inputs, Outputs(True, False, show))

    def steps() -> Steps[Verdict]:
        values, subject = yield from read_pair(session, inputs, transform)
        grids = values["fixed"].grid, values["moving"].grid
        values["transform"] = yield from transforms.describe(transform, grids[0])
        answer = yield Request("check", values | options)
        earlier = findings.load(transform, inputs.fixed, inputs.moving)
        found = findings.Findings(answer["evidence"], *grids, earlier.record if earlier else None)
        focus = regions.focus(inputs.sources.focus, found.evidence)
        findings.store(transform, found, subject, options["settings"]["device"])
        session.live_tre.refresh()
        lists = inputs.present_lists()
        tre = landmarks.assess(*lists, transform, PairMemory()).tre if lists else None
        return found.judge(tre, presets.resolve(**settings), focus)

    return steps()
