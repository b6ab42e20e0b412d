"""Comparing methods on one pair of nodes, and adopting one of them as the result."""

from dataclasses import dataclass
from typing import Any

from slicer.i18n import tr as _

from adagradreg.core import comparison
from adagradreg.core.comparison import Run
from adagradreg.core.errors import InputError, RegistrationError
from adagradreg.core.pair_memory import PairMemory
from adagradreg.core.progress import Progress
from NonrigidAdaGradRegLib import landmarks, tables, volumes
from NonrigidAdaGradRegLib.findings import Subject
from NonrigidAdaGradRegLib.job import Request, Steps
from NonrigidAdaGradRegLib.registration import (
    Inputs,
    Outcome,
    Outputs,
    add_to_scene,
    check_ready,
    for_worker,
    obstacle,
    read_pair,
    transform_for,
)
from NonrigidAdaGradRegLib.session import Session
from NonrigidAdaGradRegLib.transforms import moving_space


@dataclass(frozen=True)
class Comparison:
    runs: list[Run]
    table: Any
    inputs: Inputs
    answers: dict[str, dict[str, Any]]
    """The worker's transform for each method. They are not saved with the scene."""
    subject: Subject


def comparison_steps(
    session: Session, inputs: Inputs, arguments: dict[str, Any], show: bool
) -> Steps[Comparison]:
    methods = {
        name: for_worker(settings) for name, settings in comparison.methods(arguments).items()
    }
    check_ready(session, inputs, Outputs(True, False, show))
    return _compare(session, inputs, methods, show)


def _compare(
    session: Session, inputs: Inputs, methods: dict[str, dict[str, Any]], show: bool
) -> Steps[Comparison]:
    values, subject = yield from read_pair(session, inputs, inputs.sources.initial)
    runs, answers = [], {}
    for number, (method, settings) in enumerate(methods.items()):

        def overall(inner: Progress, done: int = number, label: str = method) -> Progress:
            return Progress((done + inner.fraction) / len(methods), f"{label}: {inner.message}")

        try:
            answer = yield Request(
                "register", values | {"settings": settings, "warp": False}, overall
            )
        except RegistrationError as error:
            runs.append(Run(1, method, error=str(error)))
            continue
        answers[method], tre = answer, None
        if lists := inputs.present_lists():
            # With the panel's memory of the pairs, so that both tables agree.
            memory = session.live_tre.memory_for(*lists) if show else PairMemory()
            transform, initial = transform_for(answer), inputs.sources.initial
            tre = landmarks.assess(*lists, transform, memory, initial).tre
        runs.append(Run(1, method, answer["record"], tre))
    if not answers:
        raise RegistrationError(runs[0].error)
    return Comparison(runs, tables.add_comparison_table(runs), inputs, answers, subject)


def adoption_steps(
    session: Session, compared: Comparison, method: str, outputs: Outputs
) -> Steps[Outcome]:
    if method not in compared.answers:
        known = ", ".join(compared.answers)
        raise InputError(
            _("There is no result for '{method}'; use {known}.").format(method=method, known=known)
        )
    if problem := obstacle(compared.inputs, outputs):
        raise InputError(problem)
    return _adopt(session, compared, compared.answers[method], outputs)


def _adopt(
    session: Session, compared: Comparison, answer: dict[str, Any], outputs: Outputs
) -> Steps[Outcome]:
    inputs = compared.inputs
    if not compared.subject.is_unchanged(inputs.sources.initial):
        raise InputError(_("A volume or contour has changed since the comparison; compare again."))
    if outputs.volume:
        space, record = moving_space(inputs.moving, inputs.sources.initial), answer["record"]
        moving = yield from volumes.Placed.of(inputs.moving, space).read()
        if moving.grid != record.moving_grid:
            raise InputError(
                _("The moving volume has been moved since the comparison; compare again.")
            )
        values = {"motion": answer["motion"], "record": record, "moving": moving}
        answer = answer | (yield Request("warp", values))
    return add_to_scene(session, inputs, outputs, answer, compared.subject)
