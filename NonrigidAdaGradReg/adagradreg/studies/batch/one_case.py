"""One case, from its files to its folder. This is what a worker runs, here or on a cluster."""

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import adagradreg
from adagradreg.api.register import register
from adagradreg.api.result import Result
from adagradreg.core import presets
from adagradreg.core.errors import AdaGradRegError, InputError
from adagradreg.core.text import quoted
from adagradreg.files import folders, ownership, result_folder
from adagradreg.files.choices import split_choice
from adagradreg.files.ownership import Written
from adagradreg.files.source_files import files_read, paths_among
from adagradreg.studies.batch.case_list import Case

STAMP = "case.json"
DONE, SKIPPED, FAILED = "done", "skipped", "failed"


@dataclass(frozen=True)
class Outcome:
    id: str
    state: str
    """`done`; `skipped`, as done before; or `failed`."""
    verdict: str = ""
    reason: str = ""
    """Why it failed, or what the verdict found wrong."""
    figures: dict[str, float | None] = field(default_factory=dict)
    """By the column of `summary.csv`."""


def run_case(case: Case, extras: list[str]) -> Outcome:
    try:
        return _run(case, extras)
    except Exception as error:  # No case may stop the others.
        return failure(case, error)


def failure(case: Case, error: Exception) -> Outcome:
    """A library's message may hold anything, so all of it counts as quoted."""
    is_ours = isinstance(error, AdaGradRegError)
    reason = str(error) if is_ours else f"{type(error).__name__}: {quoted(error)}"
    return Outcome(case.id, FAILED, reason=reason)


def written_in(folder: Path) -> Written:
    """Return the files of the case that is there, or of a result that `register` wrote."""
    stamp, result = _stamp_in(folder), result_folder.written_in(folder)
    return result | ownership.listed_by(STAMP, stamp["files"]) if stamp else result


def _stamp_in(folder: Path) -> dict[str, Any]:
    return ownership.read_record(folder / STAMP, "fingerprint", "files", "outcome")


def _run(case: Case, extras: list[str]) -> Outcome:
    assert case.folder is not None
    began, folder, fingerprint = time.perf_counter(), case.folder, _fingerprint(case, extras)
    earlier, written = _stamp_in(folder), written_in(folder)
    if (
        earlier.get("fingerprint") == fingerprint
        and all((folder / name).is_file() for name in written)
        and all(ownership.is_unchanged(folder, name, written) for name in result_folder.ALWAYS)
    ):
        return Outcome(**earlier["outcome"] | {"id": case.id, "state": SKIPPED})

    inputs = [*case.protected, *(path for _, paths in _paths_by_role(case) for path in paths)]
    ownership.check_replaceable(folder, (STAMP, *result_folder.ALWAYS), written, inputs)
    result = register(**case.sources, **case.settings)
    with folders.staged(folder, True, written, inputs) as staging:
        result.write_into(staging, extras)
        for path, to, kind in case.carried:
            space = result.record.settings.landmark_space
            carried = result.carrier.carry(path, to, kind=kind, landmark_space=space)
            target = staging / f"on-{to}" / carried.name_for(path)
            if target.exists():
                raise InputError("Two files to carry would be written under one name; rename one.")
            target.parent.mkdir(exist_ok=True)
            carried.write(target)
        outcome = _outcome(case.id, result, time.perf_counter() - began)
        files = ownership.digests_in(staging)
        stamp = {"fingerprint": fingerprint, "files": files, "outcome": asdict(outcome)}
        (staging / STAMP).write_text(json.dumps(stamp, indent=1), encoding="utf-8")
    return outcome


def _outcome(name: str, result: Result, seconds: float) -> Outcome:
    figures: dict[str, float | None] = {"seconds": round(seconds, 2)}
    if result.landmarks is not None:
        tre = result.tre()
        figures["tre_before_mm"] = tre.before.mean
        figures |= {
            "tre_mm": tre.after.mean,
            "tre_sd_mm": tre.after.sd,
            "tre_max_mm": tre.after.max,
        }
    for structure in result.evidence.structures if result.evidence else ():
        figures |= {
            f"dice {structure.name}": structure.dice,
            f"hd95_mm {structure.name}": structure.hd95_mm,
        }
    verdict = result.verdict
    reason = " ".join(reason.text for reason in verdict.reasons if reason.status != "pass")
    return Outcome(name, DONE, verdict.status, reason, figures)


def _fingerprint(case: Case, extras: list[str]) -> str:
    """By content, so that a copied cohort is not redone, nor a file with an old date missed."""
    settings = asdict(presets.resolve(**case.settings))
    # A cluster's worker may have another version than the process that read the list.
    parts: list[Any] = [case.version, adagradreg.__version__, sorted(extras)]
    parts.append({k: v for k, v in settings.items() if k not in ("device", "preset")})
    for role, paths in _paths_by_role(case):
        for path in paths:
            digests = list(map(ownership.digest_of, files_read(path)))
            parts.append([role, sorted(digests) if path.is_dir() else digests])
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _paths_by_role(case: Case) -> Iterator[tuple[str, tuple[Path, ...]]]:
    """A role says what a file is for, and what is chosen in it."""
    carried = ((f"{to} {kind} {path.name}", path) for path, to, kind in case.carried)
    for name, source in [*sorted(case.sources.items()), *carried]:
        paths = paths_among([], source) if name == "initial" else paths_among([source])
        yield f"{name} {split_choice(source)[1]}", paths
