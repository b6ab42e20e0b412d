"""The files of a saved result. `docs/results.md` describes the format."""

import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.evidence import Evidence, StructureMeasures
from adagradreg.core.landmarks import Pairs
from adagradreg.core.names import EXTRAS
from adagradreg.core.record import Record, record_from
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Focus, Verdict
from adagradreg.files.images import image_on, write_image
from adagradreg.files.table import write_csv

FORMAT_VERSION = 2
RECORD, TRANSFORM, WARPED, TRE = "result.json", "transform.h5", "warped.nrrd", "tre.csv"
REPORT, DOUBT, MAPS, STRUCTURES = "report.html", "doubt.nrrd", "maps.npz", "structures.csv"
PICTURE = "before-after.png"
NAMES = (RECORD, TRANSFORM, WARPED, TRE, REPORT, DOUBT, MAPS, STRUCTURES, PICTURE, *EXTRAS.values())


@dataclass(frozen=True)
class Stored:
    transform: sitk.Transform
    """In 3D, whatever the file has."""
    record: Record
    pairs: Pairs | None
    guides: Pairs | None
    evidence: Evidence | None
    focus: Focus | None


def checked_extras(names: Iterable[str]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in EXTRAS:
            raise InputError(f"A result has no extra file {name!r}; use {', '.join(EXTRAS)}.")
    return names


def write(
    folder: Path, stored: Stored, warped: sitk.Image, tre: Tre | None, verdict: Verdict
) -> None:
    evidence, focus = stored.evidence, stored.focus
    is_2d = stored.record.dimension == 2
    write_transform(
        flat.flattened(stored.transform) if is_2d else stored.transform, folder / TRANSFORM
    )
    write_image(warped, folder / WARPED)
    document = {
        "format_version": FORMAT_VERSION,
        "verdict": verdict.document(),
        "tre": tre and {"before": tre.before.statistics(), "after": tre.after.statistics()},
        "inverse_consistency": evidence and evidence.inverse_consistency,
        "evidence": evidence and evidence.document(),
        **asdict(stored.record),
        "landmarks": stored.pairs and stored.pairs.document(),
        "guides": stored.guides and stored.guides.document(),
    }
    if tre is not None:
        write_tre(folder / TRE, tre, verdict)
    if evidence is not None:
        doubt = image_on(evidence.maps.grid, evidence.maps["doubt_mm"])
        write_image(flat.flattened_image(doubt) if is_2d else doubt, folder / DOUBT)
        blocks = np.empty(0) if focus is None else focus.blocks
        np.savez_compressed(folder / MAPS, values=evidence.maps.values, focus=blocks)
        if evidence.structures:
            rows = ([s.name, *s.figures(), s.partly_seen] for s in evidence.structures)
            write_csv(
                folder / STRUCTURES, ["name", *StructureMeasures.FIGURES, "partly_seen"], rows
            )
    text = json.dumps(document, indent=1, allow_nan=False)
    (folder / RECORD).write_text(text + "\n", encoding="utf-8")


def write_transform(transform: sitk.Transform, path: Path) -> None:
    if path.suffix not in (".h5", ".tfm"):
        raise InputError(f"'{path.name}' is no name for a transform; end it in .h5.")
    try:
        sitk.WriteTransform(transform, str(path))
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be finished") from error


def write_tre(path: Path, tre: Tre, verdict: Verdict) -> None:
    vectors = [f"{name}_{axis}" for name in ("residual", "fixed", "moving") for axis in "lps"]
    pairs, errors = tre.pairs, (tre.before.distances, tre.after.distances)
    numbers = np.column_stack([*errors, tre.residuals_lps, pairs.fixed_lps, pairs.moving_lps])
    rows = zip(pairs.names, numbers.tolist(), tre.notes(verdict.suspect_landmarks), strict=True)
    write_csv(
        path,
        ["name", "before_mm", "after_mm", *vectors, "note"],
        ([name, *figures, note] for name, figures, note in rows),
    )


def read(folder: Path) -> Stored:
    for name in (RECORD, TRANSFORM):
        if not os.path.isfile(folder / name):
            raise InputError(f"'{folder}' has no {name}; give a folder that a registration wrote.")
    try:
        document = json.loads((folder / RECORD).read_bytes())
        if document["format_version"] <= FORMAT_VERSION:
            record, transform = record_from(document), sitk.ReadTransform(str(folder / TRANSFORM))
            return Stored(
                flat.lifted(transform, record.fixed_grid) if record.dimension == 2 else transform,
                record,
                Pairs.from_document(document["landmarks"]),
                Pairs.from_document(document.get("guides")),
                *_evidence(folder, document),
            )
    except (
        OSError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"The result in '{folder}' is damaged; restore it or register again."
        ) from error
    raise InputError(f"The result in '{folder}' is from a newer version; upgrade adagradreg.")


def _evidence(folder: Path, document: dict[str, Any]) -> tuple[Evidence | None, Focus | None]:
    # Format 1 has none.
    if document.get("evidence") is None:
        return None, None
    with np.load(folder / MAPS) as maps:
        evidence = Evidence.from_document(document["evidence"], maps["values"])
        name = document["verdict"]["limited_to"]
        return evidence, None if name is None else Focus(name, maps["focus"])
