"""One case, from its files to its folder. This is what a worker runs, here or on a cluster."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from adagradreg.api.register import register
from adagradreg.api.result import Result
from adagradreg.core import presets
from adagradreg.core.errors import AdaGradRegError
from adagradreg.core.settings import DEFAULTS
from adagradreg.files import folders, result_folder
from adagradreg.files.choices import split_choice
from adagradreg.studies.batch.case_list import Case

STAMP = "case.json"
DONE, SKIPPED, FAILED = "done", "skipped", "failed"
_DETACHED = (".mhd", ".nhdr", ".hdr", ".img")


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
    except AdaGradRegError as error:
        return Outcome(case.id, FAILED, reason=str(error))
    except Exception as error:  # No case may stop the others.
        return Outcome(case.id, FAILED, reason=f"{type(error).__name__}: {error}")


def _run(case: Case, extras: list[str]) -> Outcome:
    assert case.folder is not None
    began, folder, fingerprint = time.perf_counter(), case.folder, _fingerprint(case, extras)
    try:
        earlier = json.loads((folder / STAMP).read_bytes())
    except (OSError, ValueError):
        earlier = {"fingerprint": "", "files": []}
    if earlier["fingerprint"] == fingerprint and all(
        (folder / f).is_file() for f in earlier["files"]
    ):
        return Outcome(**earlier["outcome"] | {"id": case.id, "state": SKIPPED})

    result = register(**case.sources, **case.settings)
    carried_before = [
        name for name in earlier["files"] if name.startswith("on-") and ".." not in Path(name).parts
    ]
    with folders.staged(folder, True, [*result_folder.NAMES, STAMP, *carried_before]) as staging:
        result.write_into(staging, extras)
        for path, to in case.carried:
            space = result.record.settings.landmark_space
            carried = result.carrier.carry(path, to, landmark_space=space)
            carried.write(staging / f"on-{to}" / carried.name_for(path), overwrite=False)
        outcome = _outcome(case.id, result, time.perf_counter() - began)
        files = [
            path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()
        ]
        stamp = {"fingerprint": fingerprint, "files": sorted(files), "outcome": asdict(outcome)}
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
    # Only what differs from the defaults, so that a version with more settings redoes nothing.
    changed = {
        k: v for k, v in settings.items() if v != DEFAULTS[k] and k not in ("device", "preset")
    }
    parts: list[Any] = [changed, sorted(extras)]
    for role, source in [
        *sorted(case.sources.items()),
        *((to + p.name, p) for p, to in case.carried),
    ]:
        whole, choice = split_choice(source)
        parts.append([role, choice, sorted(map(_digest, files_of(Path(whole))))])
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return [
            file for file in path.rglob("*") if file.is_file() and not file.name.startswith(".")
        ]
    if path.suffix.lower() in _DETACHED:
        return [
            file
            for file in path.parent.iterdir()
            if file.name.startswith(f"{path.stem}.") and file.is_file()
        ]
    return [path]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
