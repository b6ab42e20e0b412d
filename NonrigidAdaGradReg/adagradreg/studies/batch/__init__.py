"""Registering a list of cases, so that a stop at any moment loses only those in progress."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adagradreg.core import presets
from adagradreg.core.errors import InputError
from adagradreg.core.progress import CancelCallback, Monitor, ProgressCallback
from adagradreg.files import folders, result_folder
from adagradreg.studies.batch import cluster, local, output_folder
from adagradreg.studies.batch.case_list import Case, read_cases
from adagradreg.studies.batch.one_case import FAILED, Outcome, failure

_MOST_SUBMITTED = 2000


@dataclass(frozen=True)
class Cohort:
    cases: list[Outcome]
    """In the list's order."""

    @property
    def failed(self) -> list[Outcome]:
        """The cases without a result. Those with the verdict `fail` have one."""
        return [case for case in self.cases if case.state == FAILED]


def batch(
    cases: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    also: Iterable[str] = (),
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    notify: Callable[[str], object] | None = None,
    **settings: Any,
) -> Cohort:
    """Register each row of a table into `output/<id>`, unless that is up to date.

    Other keywords are settings for the rows that leave them out. `notify` is told of each problem
    as soon as it is known. Only a fault of the list as a whole raises an error.
    """
    output, extras, tell = (
        Path(output).absolute(),
        result_folder.checked_extras(also),
        notify or str,
    )
    if presets.resolve(**settings).preset not in presets.BUNDLED:
        settings["preset"] = os.path.abspath(settings["preset"])
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"workers cannot be {workers!r}; use a whole number from 1.")
    folders.check_writable(output, overwrite or output_folder.is_batch(output))
    rows, unused = read_cases(Path(cases), output, settings)
    if unused:
        tell(f"Columns that are not used: {', '.join(unused)}.")
    outcomes: dict[int, Outcome] = {}
    monitor, ready = (
        Monitor(progress, cancel),
        [n for n, case in enumerate(rows) if not case.problem],
    )

    def finish(number: int, outcome: Outcome) -> None:
        outcomes[number] = outcome
        if outcome.state == FAILED:
            tell(f"{outcome.id}: {outcome.reason}")
            output_folder.set_aside(rows[number])
        monitor.report(len(outcomes) / len(rows), f"{len(outcomes)} of {len(rows)} cases")

    pool = (
        cluster.submitter(scheduler, extras)
        if scheduler
        else local.submitter([rows[n] for n in ready], extras, workers)
    )
    with output_folder.held(output, Path(cases)), pool as submit:
        for number, case in enumerate(rows):
            if case.problem:
                finish(number, Outcome(case.id, FAILED, reason=case.problem))
        waiting, running = ready[::-1], dict[Any, int]()
        while waiting or running:
            while waiting and len(running) < _MOST_SUBMITTED:
                number = waiting.pop()
                running[submit(rows[number])] = number
            monitor.check()
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                number = running.pop(future)
                finish(number, _outcome_of(future, rows[number]))
        cohort = Cohort([outcomes[number] for number in range(len(rows))])
        output_folder.write_summaries(output, cohort.cases)
    return cohort


def _outcome_of(future: Any, case: Case) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except Exception as error:
        return failure(case, error)
    return outcome
