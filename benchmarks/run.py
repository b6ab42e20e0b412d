"""Measure every target beside elastix and greedy. Exits with 1 if one is missed."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import SimpleITK as sitk

import adagradreg
import checking
import distortions
import extension
import md_tables
import peers
from adagradreg.core.catalog import OPTIMIZERS
from cases import DATA, LUNGS, SETS, Case, LabelCase, landmark_case
from folds import count_folds
from memory import measure_process

Method = Callable[[sitk.Image, sitk.Image], tuple[sitk.Transform, float]]
SPEED_TARGET, MEMORY_TARGET_GB = 10, 1.0


@dataclass(frozen=True)
class Row:
    cases: str
    target: float | Literal["elastix"] | None
    """A bound on the mean, or to beat elastix on every pair."""
    settings: dict[str, Any] = field(default_factory=dict)


ROWS = [
    Row("lungs", 1.25),
    Row("lungs", 1.20, {"preset": "lung"}),
    Row("lungs", None, {"quality": "fast"}),
    Row("lungs", None, {"preset": "lung", "quality": "fine"}),
    *(Row("lungs", 1.6, {"preset": "lung", "optimizer": name}) for name in list(OPTIMIZERS)[1:]),
    Row("livers", 1.45),
    Row("follow-up", 1.45),
    Row("popi", 1.35),
    Row("brain", 0.69),
    Row("brain", 0.73, {"quality": "fine"}),
    Row("remapped-lungs", 1.9),
    *(Row("remapped-lungs", "elastix", {"metric": name}) for name in ("mi", "nmi")),
    Row("ct-mr", 0.90),
    Row("displaced-ct-mr", 0.90),
    Row("cone-beam", 0.59),
]


def ours(fixed: sitk.Image, moving: sitk.Image, **settings: Any) -> tuple[sitk.Transform, float]:
    """Return the transform, and the median time of three runs."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        transform = adagradreg.register(fixed, moving, **settings).transform
        seconds.append(time.perf_counter() - start)
    return transform, statistics.median(seconds)


@dataclass
class Measured:
    scores: list[float]
    seconds: list[float]
    transforms: list[sitk.Transform]

    def __str__(self) -> str:
        return f"{statistics.mean(self.scores):.3f} in {statistics.mean(self.seconds):.2f} s"


def measure(method: Method, cases: list[Case]) -> Measured | None:
    try:
        transforms, seconds = zip(*(method(case.fixed, case.moving) for case in cases), strict=True)
    except RuntimeError as error:
        print(f"A run failed: {error}", file=sys.stderr)
        return None
    scores = [case.score(transform) for case, transform in zip(cases, transforms, strict=True)]
    return Measured(scores, list(seconds), list(transforms))


def print_row(*cells: object) -> None:
    print(md_tables.row(cells), flush=True)


def print_header(*cells: str) -> None:
    print(f"\n{md_tables.table(cells)}")


def accuracy_and_speed(rows: list[Row], with_peers: bool, device: str) -> Iterator[str]:
    print_header("cases", "settings", "measure", "target", "ours", "folds", "elastix", "greedy")
    others: dict[str, list[Measured | None]] = {}
    lungs = None
    for row in rows:
        cases = list(SETS[row.cases]())
        own = measure(partial(ours, device=device, **row.settings), cases)
        if own is None:
            yield f"{row.cases}: a run failed"
            continue
        if with_peers and row.cases not in others:
            others[row.cases] = [measure(peer, cases) for peer in (peers.elastix, peers.greedy)]
        steps_mm = [min(case.fixed.GetSpacing()) for case in cases]
        folds = sum(map(count_folds, own.transforms, steps_mm))
        is_dice, score = isinstance(cases[0], LabelCase), statistics.mean(own.scores)
        settings = ", ".join(row.settings.values())
        beside = [m or "failed" for m in others[row.cases]] if with_peers else ["", ""]
        measure_name = "Dice" if is_dice else "TRE, mm"
        print_row(row.cases, settings, measure_name, row.target or "", own, folds, *beside)
        if row.target == "elastix":
            rival = others[row.cases][0] if with_peers else None
            missed = bool(
                rival and any(a >= b for a, b in zip(own.scores, rival.scores, strict=True))
            )
        else:
            missed = row.target is not None and (
                score < row.target if is_dice else score > row.target
            )
        if folds or missed:
            yield f"{row.cases} {settings}"
        if row == ROWS[0]:
            lungs = own
    if lungs and with_peers and (elastix := others["lungs"][0]):
        print_header("pair", "ours, s", "elastix, s", "times faster", "target")
        for name, own_s, other_s in zip(LUNGS, lungs.seconds, elastix.seconds, strict=True):
            print_row(
                name, f"{own_s:.2f}", f"{other_s:.1f}", f"{other_s / own_s:.1f}", SPEED_TARGET
            )
            if other_s / own_s < SPEED_TARGET:
                yield f"speed on {name}"


def robustness(device: str) -> Iterator[str]:
    def register(fixed: sitk.Image, moving: sitk.Image) -> sitk.Transform:
        return adagradreg.register(fixed, moving, device=device).transform

    clean = [(case, register(case.fixed, case.moving)) for case in map(landmark_case, LUNGS)]
    print_header("distortion", "largest rise in TRE, mm", "target")
    for name, (_, allowed_mm) in distortions.DISTORTIONS.items():
        rise_mm = max(distortions.rise_mm(name, *pair, register) for pair in clean)
        print_row(name, f"{rise_mm:.2f}", allowed_mm)
        if rise_mm > allowed_mm:
            yield name


def memory() -> Iterator[str]:
    """Measure a whole process, torch included, on the largest lung pair."""
    if sys.platform != "linux":
        print("\nPeak memory is measured on Linux only.")
        return
    _, peak_gb = measure_process(
        DATA / "lung-9" / "fixed.nii.gz", DATA / "lung-9" / "moving.nii.gz"
    )
    print(f"\nPeak memory, lung-9: {peak_gb:.2f} GB (target {MEMORY_TARGET_GB:g}).")
    if peak_gb > MEMORY_TARGET_GB:
        yield "peak memory"


def responsiveness() -> Iterator[str]:
    if reason := extension.missing():
        print(f"\nThe extension is not measured: {reason}.")
        return
    figures = (md_tables.Figure(name, s, at_most=target) for name, s, target in extension.figures())
    yield from md_tables.report("in the extension, in seconds", figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*SETS, "robustness", "checking", "memory", "extension"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="PART")
    parser.add_argument("--no-peers", action="store_true", help="leave out elastix and greedy")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    arguments = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"there is no folder {DATA}; set ADAGRADREG_DATA (see docs/benchmarks.md)")
    rows = [row for row in ROWS if row.cases in arguments.only]
    missed = (
        list(accuracy_and_speed(rows, not arguments.no_peers, arguments.device)) if rows else []
    )
    if "robustness" in arguments.only:
        missed += robustness(arguments.device)
    if "checking" in arguments.only:
        missed += md_tables.report("checking and correcting", checking.figures())
    if "memory" in arguments.only:
        missed += memory()
    if "extension" in arguments.only:
        missed += responsiveness()
    print("\nMissed: " + "; ".join(missed) if missed else "\nEvery measured target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
