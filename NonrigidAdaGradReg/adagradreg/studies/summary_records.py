"""The records of a comparison's folder and of a batch's. Each may replace the other's summary."""

import csv
from pathlib import Path

from adagradreg.core.comparison import COLUMNS
from adagradreg.files import ownership
from adagradreg.files.ownership import Written

SUMMARY, OVERVIEW, BATCH_MARK = "summary.csv", "index.html", ".adagradreg-batch"
RUNS, CONVERGENCE, TRE_PLOT = "runs.csv", "convergence.png", "tre.png"
TRANSFORM_NAME = "transform-case{case}-{method}.h5"
RUN_COLUMNS = ["case", "method", *COLUMNS, "error"]


def written_by_comparison(folder: Path) -> Written:
    return _of_comparison(folder) | _summary_among(_of_batch(folder))


def written_by_batch(folder: Path) -> Written:
    return _summary_among(_of_comparison(folder)) | _of_batch(folder)


def _summary_among(written: Written) -> Written:
    return {name: digest for name, digest in written.items() if name == SUMMARY}


def _of_comparison(folder: Path) -> Written:
    """Its table of runs is the record."""
    try:
        with (folder / RUNS).open(encoding="utf-8-sig", newline="") as file:
            runs = list(table := csv.DictReader(file))
    except (OSError, ValueError, csv.Error):
        return {}
    if not runs or table.fieldnames != RUN_COLUMNS:
        return {}
    names = [SUMMARY, CONVERGENCE, *[TRE_PLOT] * any(run["tre_mm"] for run in runs)]
    names += [TRANSFORM_NAME.format_map(run) for run in runs if not run["error"]]
    return ownership.listed_by(RUNS, names)


def _of_batch(folder: Path) -> Written:
    if not (folder / BATCH_MARK).exists():
        return {}
    # The first released batch left its mark empty.
    record = ownership.read_record(folder / BATCH_MARK, "files")
    return ownership.listed_by(BATCH_MARK, record["files"] if record else [SUMMARY, OVERVIEW])
