"""A batch's folder: its lock, its summaries, and the results of cases that have since failed."""

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock

from adagradreg.core.errors import InputError
from adagradreg.core.text import quoted, without_quoted
from adagradreg.files import folders, ownership, result_folder
from adagradreg.files.table import write_csv
from adagradreg.studies.batch.case_list import OUTDATED, Case
from adagradreg.studies.batch.one_case import FAILED, STAMP, Outcome, written_in
from adagradreg.studies.summary_records import BATCH_MARK, OVERVIEW, SUMMARY, written_by_batch

_LOCK = ".adagradreg-lock"
_SUMMARIES = (SUMMARY, OVERVIEW)
_WORST_FIRST = ("", "fail", "review", "pass")


def is_batch(output: Path) -> bool:
    return (output / BATCH_MARK).exists()


@contextmanager
def held(output: Path, case_list: Path) -> Iterator[None]:
    """Keep a second batch out, and clear away the last summaries and what killed workers left."""
    lock = filelock.FileLock(output / _LOCK, timeout=0)
    with folders.writing_to(output):
        output.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another batch is writing to {quoted(output)}; wait for it to end."
            ) from None
    try:
        _remove_leftovers(output)
        written = written_by_batch(output)
        ownership.check_replaceable(output, _SUMMARIES, written, [case_list])
        with folders.writing_to(output):
            outdated, edited = ownership.plan_replacement(output, _SUMMARIES, written, [])
            for name in filter(outdated.__contains__, _SUMMARIES):
                (output / name).unlink()
            for name, kept in edited.items():
                (output / name).rename(kept)
            (output / BATCH_MARK).write_text(json.dumps({"files": {}}), encoding="utf-8")
        yield
    finally:
        _remove_leftovers(output)
        lock.release()


def _remove_leftovers(output: Path) -> None:
    folders.remove_leftovers(output)
    for folder in filter(os.path.isdir, output.iterdir()):
        folders.remove_leftovers(folder)


def write_summaries(output: Path, outcomes: Sequence[Outcome]) -> None:
    """They are made to be passed on, so they say why a case failed, but not with which files."""
    from adagradreg.report.page import templates

    cases = [
        replace(case, reason=without_quoted(case.reason)) if case.state == FAILED else case
        for case in outcomes
    ]
    columns = list(dict.fromkeys(name for case in cases for name in case.figures))
    columns.sort(key=lambda name: (name == "seconds", not name.startswith("tre")))
    rows = ([c.id, c.state, c.verdict, *map(c.figures.get, columns), c.reason] for c in cases)
    ordered = sorted(
        cases, key=lambda c: (_WORST_FIRST.index(c.verdict), -(c.figures.get("tre_mm") or 0))
    )
    page = (
        templates().get_template("cohort.html").render(cases=ordered, report=result_folder.REPORT)
    )
    with folders.staged(output, True, written_by_batch(output)) as staging:
        write_csv(staging / SUMMARY, ["id", "state", "verdict", *columns, "reason"], rows)
        (staging / OVERVIEW).write_text(page, encoding="utf-8")
        record = {"files": ownership.digests_in(staging)}
        (staging / BATCH_MARK).write_text(json.dumps(record), encoding="utf-8")


def set_aside(case: Case) -> None:
    """A result from other inputs must not stand for a case that has failed.

    Only its own files go, and none that the list names. They replace the last ones set aside.
    """
    if case.folder is None or STAMP not in (written := written_in(case.folder)):
        return
    folder = case.folder
    with suppress(OSError):
        names = ownership.plan_replacement(folder, (), written, case.protected)[0]
        for number in itertools.count(1):
            aside = folder.parent / OUTDATED / (case.id if number == 1 else f"{case.id} ({number})")
            earlier = ownership.plan_replacement(aside, (), written_in(aside), case.protected)[0]
            if not any(os.path.lexists(aside / name) for name in {*names} - {*earlier}):
                break
        # The stamp is the record of the rest, so it goes last.
        for name in sorted(earlier, key=STAMP.__eq__):
            (aside / name).unlink()
        for name in sorted(names, key=STAMP.__eq__):
            folders.move(folder / name, aside / name)
        folders.remove_emptied(folder.parent, [f"{case.id}/{name}" for name in names])
