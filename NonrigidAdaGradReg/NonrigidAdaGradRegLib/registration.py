"""One registration, from input nodes to output nodes."""

import os
from dataclasses import asdict, dataclass
from typing import Any

import slicer
from slicer.i18n import tr as _

from adagradreg.core import presets
from adagradreg.core.errors import InputError, RegistrationError
from adagradreg.core.geometry import LPS_RAS_SIGNS
from adagradreg.core.landmarks import pair
from adagradreg.core.pair_memory import PairMemory
from adagradreg.core.progress import Progress
from adagradreg.core.record import Record
from adagradreg.core.text import vector_text
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Verdict
from NonrigidAdaGradRegLib import (
    findings,
    installation,
    landmarks,
    maps,
    regions,
    tables,
    views,
    volumes,
)
from NonrigidAdaGradRegLib.job import Request, Steps
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.session import Session
from NonrigidAdaGradRegLib.sources import Sources
from NonrigidAdaGradRegLib.transforms import INITIAL_ROLE, make_transform, moving_space
from NonrigidAdaGradRegLib.worker_client import State


@dataclass(frozen=True)
class Inputs:
    fixed: Any
    moving: Any
    fixed_landmarks: Any
    moving_landmarks: Any
    sources: Sources

    def present_lists(self) -> tuple[Any, Any] | None:
        lists = self.fixed_landmarks, self.moving_landmarks
        return lists if all(node and node.GetScene() for node in lists) else None


@dataclass(frozen=True)
class Outputs:
    transform: bool
    volume: bool
    show: bool


@dataclass(frozen=True)
class Outcome:
    """The nodes that were asked for, and the TRE if there are landmark pairs; else None."""

    transform: Any
    volume: Any
    table: Any
    tre: Tre | None
    record: Record
    verdict: Verdict


def obstacle(inputs: Inputs, outputs: Outputs, sequence_allowed: bool = False) -> str:
    """Return a sentence on why these cannot be registered, or nothing."""
    if inputs.fixed is None or inputs.moving is None:
        if inputs.fixed is inputs.moving:
            return _("Choose a fixed and a moving volume.")
        return _("Choose a fixed volume.") if inputs.fixed is None else _("Choose a moving volume.")
    if problem := volumes.problem_with(inputs.fixed):
        return _("The fixed volume {problem}; choose another.").format(problem=problem)
    if sequence_allowed and isinstance(inputs.moving, slicer.vtkMRMLSequenceNode):
        phases = list(
            map(inputs.moving.GetNthDataNode, range(inputs.moving.GetNumberOfDataNodes()))
        )
        if len(phases) < 2 or any(map(volumes.problem_with, phases)):
            return _("The sequence does not hold two or more volumes; choose another.")
    elif problem := volumes.problem_with(inputs.moving):
        return _("The moving volume {problem}; choose another.").format(problem=problem)
    if inputs.fixed is inputs.moving:
        return _("Choose two different volumes.")
    if not (outputs.transform or outputs.volume):
        return _("Choose at least one output: the transform or the warped volume.")
    return ""


def for_worker(settings: dict[str, Any]) -> dict[str, Any]:
    """Check settings, and return them as the worker can take them."""
    resolved = asdict(presets.resolve(**settings))
    if resolved["preset"] not in presets.BUNDLED:
        resolved["preset"] = os.path.abspath(settings["preset"])
    return resolved


def check_ready(session: Session, inputs: Inputs, outputs: Outputs) -> None:
    if problem := obstacle(inputs, outputs):
        raise InputError(problem)
    if inputs.fixed_landmarks is not None or inputs.moving_landmarks is not None:
        lists = [landmarks.read(node) for node in (inputs.fixed_landmarks, inputs.moving_landmarks)]
        if not outputs.show:
            # Nobody is there to see which points were left without a partner.
            pair(*lists)
    inputs.sources.check()
    check_engine(session)


def check_engine(session: Session) -> None:
    if session.worker.state is State.BROKEN:
        # What broke it may have passed, such as a shortage of memory.
        session.worker.stop()
    if problem := installation.problem(session.worker):
        raise RegistrationError(problem)


def read_pair(
    session: Session, inputs: Inputs, transform: Any
) -> Steps[tuple[dict[str, Any], findings.Subject]]:
    """Return the part of a request that holds the volumes and what goes with them, and its subject.

    Whatever belongs to the moving volume is read without `transform`.
    """
    session.worker.start()
    subject = findings.Subject.of(inputs.fixed, inputs.moving, inputs.sources.regions(), transform)
    fixed = yield from volumes.Placed.of(inputs.fixed).read()
    space = moving_space(inputs.moving, transform)
    moving = yield from volumes.Placed.of(inputs.moving, space).read()
    sources = yield from inputs.sources.read(fixed.grid, moving.grid, transform)
    if session.worker.state is State.STARTING:
        yield Progress(0, _("Loading the engine"))
    return {"fixed": fixed, "moving": moving, "sources": sources}, subject


def registration_steps(
    session: Session, inputs: Inputs, outputs: Outputs, settings: dict[str, Any]
) -> Steps[Outcome]:
    """Check everything now, and return the work."""
    options = {"settings": for_worker(settings), "warp": outputs.volume}
    check_ready(session, inputs, outputs)

    def steps() -> Steps[Outcome]:
        values, subject = yield from read_pair(session, inputs, inputs.sources.initial)
        answer = yield Request("register", values | options)
        return add_to_scene(session, inputs, outputs, answer, subject)

    return steps()


def transform_for(answer: dict[str, Any]) -> Any:
    """Return a result's node, outside the scene."""
    transform = make_transform(answer["motion"])
    findings.store_guides(transform, answer["guides"])
    return transform


def add_to_scene(
    session: Session,
    inputs: Inputs,
    outputs: Outputs,
    answer: dict[str, Any],
    subject: findings.Subject,
) -> Outcome:
    record: Record = answer["record"]
    found = findings.Findings(answer["evidence"], record.fixed_grid, record.moving_grid, record)
    focus = regions.focus(inputs.sources.focus, found.evidence)
    names = {"moving": inputs.moving.GetName(), "fixed": inputs.fixed.GetName()}
    # Even a transform that was not asked for is needed, to measure the TRE.
    transform = transform_for(answer)
    transform.SetName(slicer.mrmlScene.GenerateUniqueName(_("{moving} to {fixed}").format(**names)))
    transform.SetHideFromEditors(not outputs.transform)
    slicer.mrmlScene.AddNode(transform)
    if (initial := inputs.sources.initial) and initial.GetScene():
        transform.SetNodeReferenceID(INITIAL_ROLE, initial.GetID())
    findings.store(transform, found, subject, record.settings.device)
    volume = table = tre = None
    if outputs.volume:
        name = _("{moving} warped").format(**names)
        volume = volumes.add_volume(name, answer["warped"], inputs.moving)

    lists = inputs.present_lists()
    if outputs.show:
        _show(session, inputs, transform, volume, record)
        if lists and (assessment := session.live_tre.assessment) and assessment.tre:
            tre, table = assessment.tre, session.parameters.node(Role.TRE_TABLE)
    else:
        if lists and (tre := landmarks.assess(*lists, transform, PairMemory()).tre):
            name = slicer.mrmlScene.GenerateUniqueName(_("{moving} TRE").format(**names))
            table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", name)
            tables.fill_tre_table(table, tre)
        if not outputs.transform:
            slicer.mrmlScene.RemoveNode(transform)
    verdict = found.judge(tre, record.settings, focus)
    return Outcome(transform if outputs.transform else None, volume, table, tre, record, verdict)


def _show(session: Session, inputs: Inputs, transform: Any, volume: Any, record: Record) -> None:
    parameters = session.parameters
    if previous := parameters.node(Role.RESULT_TRANSFORM):
        views.show_deformation(previous, "", None)
        if previous.GetHideFromEditors():
            slicer.mrmlScene.RemoveNode(previous)
    nodes = {
        Role.FIXED_VOLUME: inputs.fixed,
        Role.MOVING_VOLUME: inputs.moving,
        Role.RESULT_FIXED: inputs.fixed,
        Role.RESULT_MOVING: inputs.moving,
        Role.RESULT_TRANSFORM: transform,
        Role.JUDGED_TRANSFORM: None if transform.GetHideFromEditors() else transform,
        Role.WARPED_VOLUME: volume,
    }
    if inputs.fixed_landmarks is not None:
        nodes[Role.FIXED_LANDMARKS] = inputs.fixed_landmarks
        nodes[Role.MOVING_LANDMARKS] = inputs.moving_landmarks
    maps.remove(parameters)
    with parameters.batch():
        for role, node in nodes.items():
            parameters.set_node(role, node if node and node.GetScene() else None)
        parameters.set("ShowBefore", False)
        parameters.set("ResultSummary", _summary(record))
        tables.update_convergence_table(parameters, record)
    views.show_result(parameters)
    session.live_tre.refresh()


def _summary(record: Record) -> str:
    shift, turn = (
        vector_text(LPS_RAS_SIGNS * numbers)
        for numbers in (record.linear.shift_lps_mm, record.linear.angles_lps_degrees)
    )
    return str(
        _(
            "Registered in {seconds:.1f} s by {optimizer} on {metric}. The {kind} part shifts by "
            "({shift}) mm and turns by ({turn}) degrees, in R, A, S."
        ).format(
            seconds=record.seconds["total"],
            optimizer=record.settings.optimizer,
            metric=record.metric.name,
            kind=record.linear.kind,
            shift=shift,
            turn=turn,
        )
    )
