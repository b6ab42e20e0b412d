"""Qiao, Lelieveldt and Staring (2014): Table 1, Figures 2, 3, 5 and 6, and estimation time."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import adagradreg
from adagradreg.api.result import pair_sources
from adagradreg.core.comparison import COLOURS, Run
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import Settings
from adagradreg.core.tre import Tre
from adagradreg.numerics import spline
from adagradreg.numerics.metrics.mi import MutualInformation
from adagradreg.numerics.objective import Objective
from adagradreg.numerics.optimizers.estimators import A, estimate
from adagradreg.numerics.problem import Problem
from adagradreg.registration.scan import Scan
from adagradreg.report.comparison import new_figure
from cases import LUNGS, LandmarkCase, landmark_case
from md_tables import claims, table

ESTIMATORS = ("original", "original_a", "am", "eta_am")
PAPER_MEDIANS = {
    "msd": (1.09, 1.10, 1.09, 1.12),
    "ncc": (1.50, 1.51, 1.56, 1.55),
    "mi": (1.65, 1.65, 1.69, 1.66),
    "nmi": (1.66, 1.65, 1.67, 1.68),
}
SMALL_DELTA = 0.4
Runs = dict[str, dict[str, list[Run]]]
"""By metric and estimator, a run for each case."""


def section(pictures: Path) -> str:
    cases = [landmark_case(name) for name in (*LUNGS, "follow-up")]
    runs = {metric: _compare(cases, ESTIMATORS, metric=metric) for metric in PAPER_MEDIANS}
    gentler = {
        m: _compare(cases, ESTIMATORS[2:], metric=m, delta=SMALL_DELTA) for m in ("msd", "ncc")
    }
    times = _estimation_times(cases[1])
    _draw(pictures, runs, times)
    rows = [
        [
            metric,
            *(
                f"{_median(runs[metric][e])} ({p:.2f})"
                for e, p in zip(ESTIMATORS, paper, strict=True)
            ),
        ]
        for metric, paper in PAPER_MEDIANS.items()
    ]
    rows += [
        [
            f"{metric}, delta {SMALL_DELTA}",
            "",
            "",
            *(_median(r) for r in found.values()),
        ]
        for metric, found in gentler.items()
    ]
    targets = {100_000: "0.05", 1_000_000: "0.5"}
    time_rows = [
        [
            f"{count:,}",
            *(f"{found[e]:.3f}" for e in ESTIMATORS),
            targets.get(10 ** round(np.log10(count)), ""),
        ]
        for count, found in times.items()
    ]
    return "\n\n".join(
        [
            "## Qiao, Lelieveldt and Staring (2014)",
            "The preset `qiao2014` on the four lung pairs and the follow-up pair. What differs: the "
            "paper's 19 SPREAD patients are not public. Four of our pairs are breathing phases with "
            "2 mm voxels, so a delta of one voxel is 2 mm. The paper gives no sample count, mask or "
            "knot spacing: we draw 4096 samples on a random lattice, use no lung mask, and put knots "
            "40, 20 and 10 mm apart. The paper's ASGD, ASGD', a_m and eta a_m are `original`, "
            "`original_a`, `am` and `eta_am`. Five cases are too few for its Wilcoxon test to reach 0.05.",
            claims(_claims(runs, times)),
            "### Table 1: median TRE in mm over all landmarks, with the paper's in brackets",
            table(["metric", *ESTIMATORS], rows),
            "A run that diverges ends with an error; here its landmarks count as a metre off. Samples on a lattice are noisier than independent ones, and `am` makes no allowance for noise, so its failure here may say more about our sampling than about the paper's.",
            "### Figures 2, 3, 5 and 6",
            f"![Each landmark's error, less that with the original estimator]({pictures.name}/qiao-2.png)",
            f"![Seconds spent on estimation and on descent]({pictures.name}/qiao-3.png)",
            f"![The estimated a]({pictures.name}/qiao-5.png)",
            f"![The step size at each iteration]({pictures.name}/qiao-6.png)",
            "### Estimation time in seconds",
            "With `mi` on `lung-4`, as the median of five. The paper measured about 1 s for its "
            "estimators, and for the original 40 s at 10^5 parameters and over 1000 s at 10^6. Here "
            "the original's covariance is a Kronecker product of three small matrices.",
            table(["parameters", *ESTIMATORS, "target"], time_rows),
            f"![Estimation time against the number of parameters]({pictures.name}/qiao-time.png)",
        ]
    )


def _compare(
    cases: list[LandmarkCase], estimators: tuple[str, ...], **settings: object
) -> dict[str, list[Run]]:
    pairs = [(c.fixed, c.moving, c.fixed_lps, c.moving_lps) for c in cases]
    compared = adagradreg.compare(
        pairs, estimators=estimators, preset="qiao2014", device="cpu", **settings
    )
    runs = [run if run.tre else _as_lost(run, cases[run.case - 1]) for run in compared.runs]
    return {name: [run for run in runs if run.method == name] for name in estimators}


def _as_lost(run: Run, case: LandmarkCase) -> Run:
    """Count a run that diverged as a metre off, so that medians do not leave it out."""
    pairs = pair_sources(case.fixed_lps, case.moving_lps)
    return replace(run, tre=Tre.of(pairs, pairs.moving_lps + np.array([1000, 0, 0])))


def _errors(runs: list[Run]) -> np.ndarray:
    return np.concatenate([run.tre.after.distances for run in runs])


def _median(runs: list[Run]) -> str:
    lost = sum(bool(run.error) for run in runs)
    return f"{np.median(_errors(runs)):.2f}" + (f", {lost} diverged" if lost else "")


def _values_of_a(runs: list[Run], level: int) -> np.ndarray:
    return np.array(
        [(A + 1) * run.levels[level].gains[0] if run.levels else np.nan for run in runs]
    )


def _claims(runs: Runs, times: dict[int, dict[str, float]]) -> list[tuple[str, bool, str]]:
    found = []
    for estimator, limit_mm in [("am", 0.3), ("eta_am", 0.2)]:
        gaps = {
            m: np.median(_errors(r[estimator])) - np.median(_errors(r["original"]))
            for m, r in runs.items()
        }
        evidence = ", ".join(f"{metric} {gap:+.2f}" for metric, gap in gaps.items())
        claim = f"`{estimator}` is within {limit_mm} mm of the original, with every metric"
        found.append((claim, max(map(abs, gaps.values())) < limit_mm, evidence))
    ratios = {
        estimator: np.nanmedian(
            [
                _values_of_a(r[estimator], n) / _values_of_a(r["original"], n)
                for r in runs.values()
                for n in range(3)
            ]
        )
        for estimator in ("am", "eta_am")
    }
    closer = abs(np.log(ratios["eta_am"])) < abs(np.log(ratios["am"]))
    evidence = f"median ratio to the original's: {ratios['eta_am']:.2f} with it, {ratios['am']:.2f} without"
    found.append(("noise compensation brings a closer to the original's", closer, evidence))
    typical = list(times.values())[2]
    evidence = f"{typical['eta_am']:.3f} s against {typical['original']:.3f}"
    found.append(
        (
            "the new estimate is many times faster at 10^5 parameters",
            5 * typical["eta_am"] < typical["original"],
            evidence,
        )
    )
    return found


@torch.inference_mode()
def _estimation_times(case: LandmarkCase) -> dict[int, dict[str, float]]:
    scans = [Scan(image, Settings()) for image in (case.fixed, case.moving)]
    fixed, moving = (scan.volume(0, torch.device("cpu"), Monitor()) for scan in scans)
    pose, box, times = (
        scans[0].header_to(scans[1]),
        fixed.lattice.box,
        {},
    )
    for wanted in (1e3, 1e4, 1e5, 1e6):
        knots = spline.knots_over(box, box.extent_mm / round(np.cbrt(wanted / 3) - 3 + 0.2))
        model = spline.SplineModel(knots, fixed.lattice, fixed.values)
        problem = Problem(Objective(model, MutualInformation, fixed, moving, pose), 4096)
        parameters = torch.zeros(3, *knots.shape)
        times[parameters.numel()] = {
            name: _seconds(name, problem, parameters) for name in ESTIMATORS
        }
    return times


def _seconds(estimator: str, problem: Problem, parameters: torch.Tensor) -> float:
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        estimate(estimator, problem, parameters, 2)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _draw(pictures: Path, runs: Runs, times: dict[int, dict[str, float]]) -> None:
    figures = {number: new_figure(12, 3.4) for number in (2, 3, 5, 6)}
    panels = [figure.subplots(1, len(runs)) for figure in figures.values()]
    for (metric, found), errors, seconds, values, gains in zip(runs.items(), *panels, strict=True):
        gaps = [_errors(found[e]) - _errors(found["original"]) for e in ESTIMATORS[1:]]
        errors.boxplot(gaps, showfliers=False)
        errors.set_xticks(
            [1, 2, 3],
            [
                f"{e}\n{(g > 2).sum()} / {(g < -2).sum()}"
                for e, g in zip(ESTIMATORS[1:], gaps, strict=True)
            ],
        )
        errors.set(
            title=metric,
            ylabel="TRE less the original's (mm)",
            xlabel="landmarks over 2 mm worse / better",
        )
        for index, (name, own) in enumerate(found.items()):
            colour, places = COLOURS[index], np.arange(1, 4) + 0.2 * (index - 1.5)
            spent = np.mean(
                [
                    [(v.estimation_seconds, v.seconds) for v in run.levels]
                    for run in own
                    if run.levels
                ]
                or np.zeros((1, 3, 2)),
                axis=0,
            )
            seconds.bar(places, spent[:, 1], 0.2, color=colour, label=name)
            seconds.bar(
                places, spent[:, 0], 0.2, color="black", label=None if index < 3 else "estimation"
            )
            for level, place in enumerate(places):
                values.plot(
                    [place] * len(own),
                    _values_of_a(own, level),
                    ".",
                    color=colour,
                    label=None if level else name,
                )
            gains.plot(
                [gain for level in own[-1].levels for gain in level.gains], color=colour, label=name
            )
        seconds.set(title=metric, xlabel="Level", ylabel="Seconds", xticks=[1, 2, 3])
        values.set(title=metric, xlabel="Level", ylabel="a", xticks=[1, 2, 3], yscale="log")
        gains.set(
            title=f"{metric}, follow-up", xlabel="Iteration", ylabel="Step size", yscale="log"
        )
    for (number, figure), row in zip(figures.items(), panels, strict=True):
        if number != 2:
            figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
        figure.savefig(pictures / f"qiao-{number}.png", dpi=90)

    figure = new_figure(6, 3.6)
    panel = figure.subplots()
    for name, colour in zip(ESTIMATORS, COLOURS, strict=False):
        panel.loglog(
            list(times), [found[name] for found in times.values()], "o-", color=colour, label=name
        )
    panel.set(xlabel="Parameters", ylabel="Seconds")
    panel.legend()
    figure.savefig(pictures / "qiao-time.png", dpi=100)
