"""Comparing methods on one pair of nodes, and adopting one of them as the result."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from slicer.i18n import tr as _

from adagradreg.core import comparison
from adagradreg.core.comparison import Run
from adagradreg.core.errors import InputError, RegistrationError
from adagradreg.core.messages import Message
from adagradreg.core.pair_memory import PairMemory
from adagradreg.core.progress import Progress
from adagradreg.core.record import record_from
from NonrigidAdaGradRegLib import landmarks, tables, volumes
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
)
from NonrigidAdaGradRegLib.session import Session
from NonrigidAdaGradRegLib.transforms import make_transform


@dataclass(frozen=True)
class Comparison:
    runs: list[Run]
    table: Any
    inputs: Inputs
    answers: dict[str, Message]
    """The worker's transform for each method. They are not saved with the scene."""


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
    grids, arrays = yield from read_pair(session, inputs)
    runs, answers = [], {}
    for number, (method, settings) in enumerate(methods.items()):

        def overall(inner: Progress, done: int = number, label: str = method) -> Progress:
            return Progress((done + inner.fraction) / len(methods), f"{label}: {inner.message}")

        try:
            answer = yield Request(
                "register", grids | {"settings": settings, "warp": False}, arrays, overall
            )
        except RegistrationError as error:
            runs.append(Run(1, method, error=str(error)))
            continue
        answers[method], tre = answer, None
        if lists := inputs.present_lists():
            # With the panel's memory of the pairs, so that both tables agree.
            memory = session.live_tre.memory_for(*lists) if show else PairMemory()
            tre = landmarks.assess(*lists, make_transform(answer), memory).tre
        runs.append(Run(1, method, record_from(answer.values["record"]), tre))
    if not answers:
        raise RegistrationError(runs[0].error)
    return Comparison(runs, tables.add_comparison_table(runs), inputs, answers)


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
    return _adopt(session, compared.inputs, compared.answers[method], outputs)


def _adopt(session: Session, inputs: Inputs, answer: Message, outputs: Outputs) -> Steps[Outcome]:
    if outputs.volume:
        moving, grid = yield from volumes.as_seen(inputs.moving)
        if grid != record_from(answer.values["record"]).moving_grid:
            raise InputError(
                _("The moving volume has been moved since the comparison; compare again.")
            )
        warped = yield Request(
            "warp", answer.values | {"moving": asdict(grid)}, answer.arrays | {"moving": moving}
        )
        answer = replace(answer, arrays=answer.arrays | warped.arrays)
    return add_to_scene(session, inputs, outputs, answer)
