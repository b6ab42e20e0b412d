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
import features
import md_tables
import peers
import studies
from adagradreg.core.catalog import OPTIMIZERS
from adagradreg.core.flat import lifted
from adagradreg.core.geometry import Grid
from adagradreg.files.images import as_image
from cases import DATA, LUNGS, SETS, Case, LabelCase, landmark_case
from folds import count_folds
from md_tables import Figure
from memory import measure_process

Method = Callable[[sitk.Image, sitk.Image], tuple[sitk.Transform, float]]
MEMORY_TARGET_GB = 1.0
FAST, FINE = {"quality": "fast"}, {"quality": "fine"}


@dataclass(frozen=True)
class Row:
    cases: str
    target: float | Literal["elastix", "elastix's mean"] | None
    """A bound on the mean; or to beat elastix on every pair, or in the mean."""
    settings: dict[str, Any] = field(default_factory=dict)
    speed: tuple[str, float] | None = None
    """A peer, and how many times faster to be."""


ROWS = [
    Row("lungs", 1.25, speed=("elastix", 20)),
    Row("lungs", 1.20, {"preset": "lung"}),
    Row("lungs", "elastix's mean", FAST, ("elastix", 50)),
    Row("lungs", 1.14, {"preset": "lung"} | FINE),
    *(Row("lungs", 1.6, {"preset": "lung", "optimizer": name}) for name in list(OPTIMIZERS)[1:]),
    Row("livers", 1.45),
    Row("livers", 1.3, FINE),
    Row("outside-livers", 2.0, FINE),
    Row("follow-up", 1.45),
    Row("popi", 1.35),
    Row("brain", 0.69),
    Row("brain", 0.76, FINE, ("greedy", 5)),
    *(Row(name, "elastix's mean", FAST) for name in ("livers", "follow-up", "popi", "brain")),
    Row("remapped-lungs", 1.9),
    *(Row("remapped-lungs", "elastix", {"metric": name}) for name in ("mi", "nmi")),
    Row("ct-mr", 0.90),
    Row("ct-mr", 0.94, FINE),
    Row("ct-mr", None, {"metric": "nmi"}),
    Row("displaced-ct-mr", 0.90),
    Row("cone-beam", 0.59),
    Row("cone-beam", 0.66, FINE),
    Row("cone-beam", None, FINE | {"stiffness": 0.5}),
    Row("histology", "elastix"),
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
    ratios = []
    for row in rows:
        cases = list(SETS[row.cases]())
        own = measure(partial(ours, device=device, **row.settings), cases)
        if own is None:
            yield f"{row.cases}: a run failed"
            continue
        if with_peers and row.cases not in others:
            others[row.cases] = [measure(peer, cases) for peer in (peers.elastix, peers.greedy)]
        steps_mm = [min(case.fixed.GetSpacing()) for case in cases]
        solid = [
            lifted(t, Grid.of(as_image(c.fixed, ""))) if t.GetDimension() == 2 else t
            for t, c in zip(own.transforms, cases, strict=True)
        ]
        folds = sum(map(count_folds, solid, steps_mm))
        is_dice = isinstance(cases[0], LabelCase)
        settings = ", ".join(map(str, row.settings.values()))
        beside = [m or "failed" for m in others[row.cases]] if with_peers else ["", ""]
        measure_name = "Dice" if is_dice else "TRE, mm"
        print_row(row.cases, settings, measure_name, row.target or "", own, folds, *beside)
        peer = dict(zip(("elastix", "greedy"), others.get(row.cases, ()), strict=False))
        if folds or _is_missed(row, own, peer.get("elastix"), -1 if is_dice else 1):
            yield f"{row.cases} {settings}"
        if row.speed and (rival := peer.get(row.speed[0])):
            name = f"{row.cases} {settings}: times faster than {row.speed[0]}".replace(" :", ":")
            ratios.append(
                Figure(name, sum(rival.seconds) / sum(own.seconds), at_least=row.speed[1])
            )
    yield from md_tables.report("speed", ratios)


def _is_missed(row: Row, own: Measured, elastix: Measured | None, sign: int) -> bool:
    if not isinstance(row.target, str):
        return row.target is not None and sign * (statistics.mean(own.scores) - row.target) > 0
    worse = (
        [sign * (a - b) for a, b in zip(own.scores, elastix.scores, strict=True)]
        if elastix
        else [0]
    )
    return (max(worse) if row.target == "elastix" else sum(worse)) > 0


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
    times: dict[str, dict[str, float]] = {}
    figures = (Figure(name, s, at_most=target) for name, s, target in extension.figures(times))
    yield from md_tables.report("in the extension, in seconds", figures)
    features.print_columns(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [
        *SETS,
        "robustness",
        "checking",
        "ratios",
        "features",
        "studies",
        "memory",
        "extension",
    ]
    parser.add_argument("--only", nargs="+", choices=[*parts, "gpu"], default=parts, metavar="PART")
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
    for part, figures in [
        ("ratios", features.ratios),
        ("studies", studies.figures),
        ("gpu", features.on_gpu),
    ]:
        if part in arguments.only:
            missed += md_tables.report(part, figures())
    if "features" in arguments.only:
        features.print_times(arguments.device)
    if "memory" in arguments.only:
        missed += memory()
    if "extension" in arguments.only:
        missed += responsiveness()
    print("\nMissed: " + "; ".join(missed) if missed else "\nEvery measured target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
