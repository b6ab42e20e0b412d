"""Running several optimizers, metrics or estimators on the same pairs."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.api.inputs import Inputs, Sources
from adagradreg.api.register import register_inputs
from adagradreg.api.warm_up import warm_up
from adagradreg.core import comparison, presets
from adagradreg.core.comparison import COLUMNS, Run
from adagradreg.core.errors import InputError, RegistrationError
from adagradreg.core.progress import CancelCallback, Monitor, ProgressCallback
from adagradreg.files import folders
from adagradreg.files.source_files import paths_among
from adagradreg.files.table import write_csv
from adagradreg.files.transforms import write_transform
from adagradreg.report.comparison import draw_convergence, draw_tre
from adagradreg.studies.summary_records import (
    CONVERGENCE,
    RUN_COLUMNS,
    RUNS,
    SUMMARY,
    TRANSFORM_NAME,
    TRE_PLOT,
    written_by_comparison,
)

ALWAYS = (SUMMARY, RUNS, CONVERGENCE)


@dataclass(frozen=True)
class Comparison:
    runs: list[Run]
    transforms: dict[tuple[int, str], sitk.Transform]
    """By case, counted from 1, and method."""
    inputs: tuple[Path, ...] = ()

    def figures(self) -> dict[str, np.ndarray]:
        """Return for each method a row per case, with the `COLUMNS`."""
        names = dict.fromkeys(run.method for run in self.runs)
        return {n: np.array([run.figures for run in self.runs if run.method == n]) for n in names}

    def p_values(self) -> dict[str, float]:
        """Return the two-sided Wilcoxon signed-rank p of each method's TRE against the first's."""
        from scipy.stats import wilcoxon

        (_, reference), *others = self.figures().items()
        found = {}
        for name, figures in others:
            differences = (figures - reference)[:, 0]
            differences = differences[np.isfinite(differences)]
            if differences.size:
                unequal = differences[differences != 0]
                found[name] = float(wilcoxon(unequal).pvalue) if unequal.size > 1 else 1.0
        return found

    def summary(self) -> list[dict[str, Any]]:
        """Return a row per method: means over the cases, and `wilcoxon_p`."""
        p_values = self.p_values()
        return [
            {"method": name}
            | dict(zip(COLUMNS, figures.mean(axis=0).tolist(), strict=True))
            | {"wilcoxon_p": p_values.get(name, float("nan"))}
            for name, figures in self.figures().items()
        ]

    def notes(self) -> list[str]:
        measured = {run.case for run in self.runs if run.tre}
        notes = [
            f"{run.method} failed on case {run.case}: {run.error}" for run in self.runs if run.error
        ]
        if not measured:
            notes.append("Without landmarks there is no TRE, and nothing to test.")
        elif len(measured) < comparison.FEWEST_CASES:
            notes.append(comparison.TOO_FEW_CASES)
        if len({run.record.metric.name for run in self.runs if run.record}) > 1:
            notes.append("The losses of different metrics cannot be compared.")
        return notes

    def __str__(self) -> str:
        rows = [["method", *COLUMNS, "wilcoxon_p"]]
        for name, *figures, p in map(dict.values, self.summary()):
            rows.append([name, *comparison.formatted(figures), f"{p:.3f}" if p == p else ""])
        table = [f"{name:11}" + "".join(f"{cell:>12}" for cell in cells) for name, *cells in rows]
        return "\n".join([*map(str.rstrip, table), *self.notes()])

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the tables, the plots and every transform, whole or not at all."""
        folder = Path(folder)
        folders.check_writable(folder, overwrite)
        with folders.staged(
            folder, overwrite, written_by_comparison(folder), self.inputs
        ) as staging:
            summary = self.summary()
            write_csv(staging / SUMMARY, list(summary[0]), (row.values() for row in summary))
            rows = ([run.case, run.method, *run.figures, run.error] for run in self.runs)
            write_csv(staging / RUNS, RUN_COLUMNS, rows)
            draw_convergence(staging / CONVERGENCE, self.runs)
            if any(run.tre for run in self.runs):
                draw_tre(staging / TRE_PLOT, self.runs)
            for (case, method), transform in self.transforms.items():
                write_transform(
                    transform, staging / TRANSFORM_NAME.format(case=case, method=method)
                )


def compare(
    cases: Iterable[Sequence[Any]],
    *,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **arguments: Any,
) -> Comparison:
    """Register each case with each of the `optimizers` (by default all), `metrics` or `estimators`.

    A case is `(fixed, moving)` or `(fixed, moving, fixed_landmarks, moving_landmarks)`, as for
    `register`. Other keywords are settings for every run.
    """
    methods = comparison.methods(arguments)
    cases = [] if isinstance(cases, str | sitk.Image) else list(cases)
    if not cases or not all(
        isinstance(case, tuple | list) and len(case) in (2, 4) for case in cases
    ):
        raise InputError(
            "Give a list of cases, each (fixed, moving) with or without two landmark lists."
        )
    space = presets.resolve(**next(iter(methods.values()))).landmark_space
    sources = [Sources(*case[2:]) for case in cases]
    for case, extra in zip(cases[1:], sources[1:], strict=True):
        # Read again below, so that only one case is in memory at a time.
        Inputs.read(case[0], case[1], extra, space)

    outcome = Comparison([], {}, paths_among(source for case in cases for source in case))
    total, whole = len(cases) * len(methods), Monitor(progress, cancel)
    for number, (case, extra) in enumerate(zip(cases, sources, strict=True), 1):
        inputs = Inputs.read(case[0], case[1], extra, space)
        for method, settings in methods.items():
            resolved, done = presets.resolve(**settings), len(outcome.runs)
            if done == 0:
                warm_up(resolved.device)
            label = f"Case {number} of {len(cases)}, {method}"
            try:
                result = register_inputs(
                    inputs, resolved, whole.part(done / total, (done + 1) / total, label)
                )
            except RegistrationError as error:
                outcome.runs.append(Run(number, method, error=str(error)))
            else:
                tre = result.tre() if result.landmarks else None
                outcome.runs.append(Run(number, method, result.record, tre))
                outcome.transforms[number, method] = result.transform
    return outcome
