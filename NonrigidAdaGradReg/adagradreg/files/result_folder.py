"""The files of a saved result. `docs/results.md` describes the format."""

import csv
import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.landmarks import Pairs
from adagradreg.core.record import Record, record_from, with_tuples
from adagradreg.core.tre import Tre
from adagradreg.files.table import as_text

FORMAT_VERSION = 1
RECORD, TRANSFORM, WARPED, TRE = "result.json", "transform.h5", "warped.nrrd", "tre.csv"
PICTURE = "before-after.png"
NAMES = (RECORD, TRANSFORM, WARPED, TRE, PICTURE)


def write(
    folder: Path, transform: sitk.Transform, warped: sitk.Image, record: Record, tre: Tre | None
) -> None:
    write_transform(transform, folder / TRANSFORM)
    write_image(warped, folder / WARPED)
    document = {"format_version": FORMAT_VERSION, **asdict(record), "landmarks": None, "tre": None}
    if tre is not None:
        document["landmarks"] = asdict(tre.pairs)
        document["tre"] = {"before": tre.before.statistics(), "after": tre.after.statistics()}
        _write_tre(folder / TRE, tre)
    text = json.dumps(document, indent=1, default=np.ndarray.tolist, allow_nan=False)
    (folder / RECORD).write_text(text + "\n", encoding="utf-8")


def write_transform(transform: sitk.Transform, path: Path) -> None:
    _write_with(sitk.WriteTransform, transform, path)


def write_image(image: sitk.Image, path: Path) -> None:
    _write_with(sitk.WriteImage, image, path)


def _write_with(writer: Callable[[Any, str], None], thing: object, path: Path) -> None:
    try:
        writer(thing, str(path))
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be finished") from error


def _write_tre(path: Path, tre: Tre) -> None:
    vectors = [f"{name}_{axis}" for name in ("residual", "fixed", "moving") for axis in "lps"]
    pairs = tre.pairs
    numbers = np.column_stack(
        [
            tre.before.distances,
            tre.after.distances,
            tre.residuals_lps,
            pairs.fixed_lps,
            pairs.moving_lps,
        ]
    )
    # With the byte-order mark, Excel reads names as UTF-8.
    encoding = "utf-8" if all(name.isascii() for name in pairs.names) else "utf-8-sig"
    with path.open("w", newline="", encoding=encoding, errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["name", "before_mm", "after_mm", *vectors])
        for name, row in zip(pairs.names, numbers, strict=True):
            writer.writerow([as_text(name), *(f"{number:.4f}" for number in row)])


def read(folder: Path) -> tuple[sitk.Transform, Record, Pairs | None]:
    for name in (RECORD, TRANSFORM):
        if not os.path.isfile(folder / name):
            raise InputError(f"'{folder}' has no {name}; give a folder that a registration wrote.")
    try:
        document = json.loads((folder / RECORD).read_bytes())
        if document["format_version"] <= FORMAT_VERSION:
            transform = sitk.ReadTransform(str(folder / TRANSFORM))
            return transform, record_from(document), _pairs_from(document["landmarks"])
    except (OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The result in '{folder}' is damaged; restore it or register again."
        ) from error
    raise InputError(f"The result in '{folder}' is from a newer version; upgrade adagradreg.")


def _pairs_from(saved: dict[str, Any] | None) -> Pairs | None:
    if saved is None:
        return None
    points: dict[str, Any] = {
        name: np.array(saved[name], float) for name in ("fixed_lps", "moving_lps")
    }
    return Pairs(**with_tuples(saved) | points)
