"""Registering a list of cases, so that a stop at any moment loses only those in progress."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from adagradreg.core import presets
from adagradreg.core.errors import AdaGradRegError, InputError
from adagradreg.core.progress import CancelCallback, Monitor, ProgressCallback
from adagradreg.files import folders, result_folder
from adagradreg.files.table import write_csv
from adagradreg.studies.batch import cluster, local
from adagradreg.studies.batch.case_list import OUTDATED, OVERVIEW, SUMMARY, Case, read_cases
from adagradreg.studies.batch.one_case import FAILED, STAMP, Outcome

_MARK, _LOCK = ".adagradreg-batch", ".adagradreg-lock"
_WORST_FIRST = ("", "fail", "review", "pass")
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
    folders.check_writable(output, overwrite or (output / _MARK).exists())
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
            _set_aside(rows[number])
        monitor.report(len(outcomes) / len(rows), f"{len(outcomes)} of {len(rows)} cases")

    pool = (
        cluster.submitter(scheduler, extras)
        if scheduler
        else local.submitter([rows[n] for n in ready], extras, workers)
    )
    with _held(output, rows), pool as submit:
        for name in (SUMMARY, OVERVIEW):
            (output / name).unlink(missing_ok=True)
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
        _write_summary(output, cohort)
    return cohort


def _outcome_of(future: Any, case: Case) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except Exception as error:
        kind = "" if isinstance(error, AdaGradRegError) else f"{type(error).__name__}: "
        return Outcome(case.id, FAILED, reason=f"{kind}{error}")
    return outcome


@contextmanager
def _held(output: Path, cases: list[Case]) -> Iterator[None]:
    """Keep a second batch out, and clear away what killed workers left."""
    lock = filelock.FileLock(output / _LOCK, timeout=0)
    try:
        output.mkdir(parents=True, exist_ok=True)
        (output / _MARK).touch()
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another batch is writing to '{output}'; wait for it to end.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write to '{output}' ({error.strerror}); choose another."
        ) from None

    def tidy() -> None:
        for folder in (output, *(case.folder for case in cases if case.folder)):
            folders.remove_leftovers(folder)

    try:
        tidy()
        yield
    finally:
        tidy()
        lock.release()


def _set_aside(case: Case) -> None:
    """A result from other inputs must not stand for a case that has failed."""
    if case.folder is not None and (case.folder / STAMP).is_file():
        aside = case.folder.parent / OUTDATED / case.id
        with suppress(OSError):
            aside.parent.mkdir(exist_ok=True)
            shutil.rmtree(aside, ignore_errors=True)
            case.folder.rename(aside)


def _write_summary(output: Path, cohort: Cohort) -> None:
    from adagradreg.report.page import templates

    columns = list(dict.fromkeys(name for case in cohort.cases for name in case.figures))
    columns.sort(key=lambda name: (name == "seconds", not name.startswith("tre")))
    rows = (
        [c.id, c.state, c.verdict, *map(c.figures.get, columns), c.reason] for c in cohort.cases
    )
    ordered = sorted(
        cohort.cases, key=lambda c: (_WORST_FIRST.index(c.verdict), -(c.figures.get("tre_mm") or 0))
    )
    page = (
        templates().get_template("cohort.html").render(cases=ordered, report=result_folder.REPORT)
    )
    with folders.staged(output, True, [SUMMARY, OVERVIEW]) as staging:
        write_csv(staging / SUMMARY, ["id", "state", "verdict", *columns, "reason"], rows)
        (staging / OVERVIEW).write_text(page, encoding="utf-8")
