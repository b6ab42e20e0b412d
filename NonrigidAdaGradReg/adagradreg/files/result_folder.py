"""The files of a saved result. `docs/results.md` describes the format."""

import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.evidence import Evidence, StructureMeasures
from adagradreg.core.geometry import transformed
from adagradreg.core.landmarks import Pairs
from adagradreg.core.linear_motion import LinearMotion
from adagradreg.core.names import EXTRAS, RECORD, TRANSFORM
from adagradreg.core.record import Record, record_from
from adagradreg.core.text import quoted
from adagradreg.core.transforms import decompose, determinants_at, is_own_shape, map_points
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Focus, Verdict
from adagradreg.files import ownership
from adagradreg.files.images import image_on, write_image
from adagradreg.files.ownership import Written
from adagradreg.files.table import write_csv
from adagradreg.files.transforms import digest_of_values, write_transform

FORMAT_VERSION = 3
WARPED, TRE = "warped.nrrd", "tre.csv"
REPORT, DOUBT, MAPS, STRUCTURES = "report.html", "doubt.nrrd", "maps.npz", "structures.csv"
PICTURE = "before-after.png"
ALWAYS = (RECORD, TRANSFORM, WARPED, REPORT, DOUBT, MAPS)
_DAMAGE = (OSError, RuntimeError, LookupError, TypeError, ValueError, EOFError, zipfile.BadZipFile)
_SAME_FIGURE, _BLOCKS_COMPARED = 0.01, 40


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
    """Write what is not there yet. The record comes last, and lists all that the folder holds."""
    evidence, focus = stored.evidence, stored.focus
    is_2d = stored.record.dimension == 2
    if not (folder / TRANSFORM).exists():
        transform = flat.flattened(stored.transform) if is_2d else stored.transform
        write_transform(transform, folder / TRANSFORM)
    if not (folder / WARPED).exists():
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
    document["transform_digest"] = digest_of_values(sitk.ReadTransform(str(folder / TRANSFORM)))
    document["files"] = ownership.digests_in(folder)
    text = json.dumps(document, indent=1, allow_nan=False)
    (folder / RECORD).write_text(text + "\n", encoding="utf-8")


def written_in(folder: Path) -> Written:
    """Return the files of the result that is there, if any."""
    document = ownership.read_record(folder / RECORD, "format_version", "fixed_grid", "history")
    if "files" in document:
        return ownership.listed_by(RECORD, document["files"])
    if not document:
        return {}
    # Formats 1 and 2 have no list, and nothing in them tells of the extra files.
    evidence = document.get("evidence") or {}
    implied = {
        TRANSFORM: True,
        WARPED: True,
        REPORT: "verdict" in document,
        TRE: document.get("tre"),
        DOUBT: evidence,
        MAPS: evidence,
        STRUCTURES: evidence.get("structures"),
    }
    return ownership.listed_by(RECORD, [name for name, is_there in implied.items() if is_there])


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
            raise InputError(
                f"{quoted(folder)} has no {name}; give a folder that a registration wrote."
            )
    try:
        return _read(folder, json.loads((folder / RECORD).read_bytes()))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"The result in {quoted(folder)} is damaged; restore it or register again."
        ) from error


def _read(folder: Path, document: dict[str, Any]) -> Stored:
    if (version := document["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"The result in {quoted(folder)} is from a newer version; upgrade adagradreg."
        )
    record, transform = record_from(document), sitk.ReadTransform(str(folder / TRANSFORM))
    replaced = InputError(
        f"In {quoted(folder)}, {TRANSFORM} is not the transform that the verdict and the other "
        "files are about; restore it, or judge the new one with adagradreg.check."
    )
    if transform.GetDimension() != record.dimension or not is_own_shape(transform):
        raise replaced
    stored = Stored(
        flat.lifted(transform, record.fixed_grid) if record.dimension == 2 else transform,
        record,
        Pairs.from_document(document["landmarks"]),
        Pairs.from_document(document.get("guides")),
        *_evidence(folder, document),
    )
    if version < 3:
        is_same = _agrees_with_figures(stored, document)
    else:
        is_same = digest_of_values(transform) == document["transform_digest"]
    if not is_same:
        raise replaced
    return stored


def _agrees_with_figures(stored: Stored, document: dict[str, Any]) -> bool:
    """Formats 1 and 2 have no digest, but what they measured tells one transform from another."""
    transform, record, pairs = stored.transform, stored.record, stored.pairs
    linear_lps = decompose(transform).linear_lps
    own, saved = (
        astuple(m)[1:] for m in (LinearMotion.of(linear_lps, record.fixed_grid), record.linear)
    )
    if not np.allclose(own, saved, atol=_SAME_FIGURE):
        return False
    if pairs is not None:
        mean_mm = Tre.of(pairs, map_points(transform, pairs.fixed_lps)).after.mean
        if abs(mean_mm - document["tre"]["after"]["mean"]) > _SAME_FIGURE:
            return False
    if stored.evidence is None or record.fixed_grid.is_flat:
        return True
    # Each block that is wholly seen holds the mean over its 3 x 3 x 3 voxels.
    maps = stored.evidence.maps
    blocks = np.argwhere(maps["seen"] == 1)
    blocks = blocks[:: 1 + len(blocks) // _BLOCKS_COMPARED]
    index = blocks[:, None] + (np.argwhere(np.ones((3, 3, 3))) - 1) / 3
    points_lps = transformed(maps.grid.array_index_to_lps, index.reshape(-1, 3))
    ratios = determinants_at(transform, points_lps, min(record.fixed_grid.spacing) / 100)
    logs = np.log(np.maximum(ratios / np.linalg.det(linear_lps), 0.01)).reshape(-1, 27)
    return np.allclose(logs.mean(axis=1), maps["log_jacobian"][tuple(blocks.T)], atol=_SAME_FIGURE)


def _evidence(folder: Path, document: dict[str, Any]) -> tuple[Evidence | None, Focus | None]:
    # Format 1 has none.
    if document.get("evidence") is None:
        return None, None
    with np.load(folder / MAPS) as maps:
        evidence = Evidence.from_document(document["evidence"], maps["values"])
        name = document["verdict"]["limited_to"]
        return evidence, None if name is None else Focus(name, maps["focus"])
