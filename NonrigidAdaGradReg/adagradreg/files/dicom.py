"""Sorting a folder of DICOM files into volumes: one for each series, or each phase of a series."""

import os
import re
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array
from adagradreg.core.text import listed

MAX_FILES = 200_000
_PERCENT = re.compile(r"(\d+(?:[.,]\d+)?) ?%")
_PERCENT_TAGS = ("NominalPercentageOfRespiratoryPhase", "NominalPercentageOfCardiacPhase")
_TEXT_TAGS = ("SeriesDescription", "ImageComments")
# What else can tell a series' volumes apart, and put them in order.
_ORDER_TAGS = ("TemporalPositionIdentifier", "TriggerTime", "AcquisitionNumber", "EchoNumbers")
_TAGS = [
    *("SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber", "Modality"),
    *("ImageType", "Rows", "Columns", "NumberOfFrames", "PixelSpacing"),
    *("ImagePositionPatient", "ImageOrientationPatient", *_PERCENT_TAGS, *_TEXT_TAGS, *_ORDER_TAGS),
]


@dataclass(frozen=True)
class Slice:
    path: Path
    position_lps: Array | None
    """None for a file of many frames, or of a picture that has no place."""
    header: dict[str, Any]

    def number(self, tag: str) -> float | None:
        try:
            return float(self.header[tag])
        except (KeyError, TypeError, ValueError):
            return None

    @property
    def percent(self) -> float | None:
        stated = [value for value in map(self.number, _PERCENT_TAGS) if value is not None]
        written = _PERCENT.search(" ".join(str(self.header.get(tag, "")) for tag in _TEXT_TAGS))
        return stated[0] if stated else float(written[1].replace(",", ".")) if written else None


@dataclass(frozen=True)
class Stack:
    slices: list[Slice]
    phase: float | None = None
    """Its place among the volumes of its series, if that has several."""

    @property
    def header(self) -> dict[str, Any]:
        return self.slices[0].header

    @property
    def percent(self) -> float | None:
        return self.slices[0].percent

    @property
    def order(self) -> tuple[float, ...]:
        first = self.slices[0]
        values = (
            self.percent,
            first.number(_ORDER_TAGS[0]),
            first.number("SeriesNumber"),
            self.phase,
        )
        return tuple(np.inf if value is None else value for value in values)

    def names(self) -> list[str]:
        """Return what users may call it."""
        names = [self.header.get(tag, "") for tag in ("SeriesNumber", "SeriesInstanceUID")]
        names += [self.header.get(tag, "") for tag in ("SeriesDescription", "Modality")]
        names += [] if self.percent is None else [f"{self.percent:g}%"]
        return [str(name).strip().casefold() for name in names]

    def __str__(self) -> str:
        parts = [self.header.get(tag, "") for tag in ("Modality", "SeriesDescription")]
        if self.phase is not None:
            parts.append(f"phase {self.phase:g}")
        number = self.header.get("SeriesNumber", "without number")
        return " ".join([f"series {number}", *map(str, filter(None, parts))])


def find_stacks(folder: Path, name: str) -> list[Stack]:
    """Return the volumes in a folder and below it, in the order of their phases."""
    groups: dict[tuple[Any, ...], dict[str, Slice]] = defaultdict(dict)
    for path in _files_in(folder, name):
        if found := _slice(path, name):
            header = found.header
            shape = [header.get(tag) for tag in ("SeriesInstanceUID", "Rows", "Columns")]
            turn = tuple(np.round(header.get("ImageOrientationPatient", ()), 2) + 0.0)
            alone = path if found.position_lps is None else None
            # A file that was copied twice counts once.
            copy = f"{header.get('SOPInstanceUID', path)} {found.position_lps} {found.percent}"
            groups[(*shape, turn, alone)][copy] = found
    stacks = [stack for group in groups.values() for stack in _split(list(group.values()), name)]
    scans = [
        s for s in stacks if not {"LOCALIZER", "SCREEN SAVE"} & {*s.header.get("ImageType", ())}
    ]
    if not stacks:
        raise InputError(f"{name} is a folder with no DICOM images; give an image file.")
    return sorted(scans or stacks, key=lambda stack: (stack.order, stack.slices[0].path))


def chosen(stacks: list[Stack], choice: str | None, name: str) -> list[Stack]:
    """A choice is one of a stack's names, or `n` and its place in the list."""
    if choice is None:
        return stacks
    wanted = choice.casefold()
    found = [s for n, s in enumerate(stacks, 1) if wanted in (f"n{n}", *s.names())]
    if not found:
        raise InputError(f"{name} has no series '{choice}'; {how_to_choose(stacks, stacks)}")
    return found


def how_to_choose(found: list[Stack], stacks: list[Stack]) -> str:
    lines = [
        f"#n{n} ({s}, {len(s.slices)} files)"
        for n, s in enumerate(stacks, 1)
        if any(s is f for f in found)
    ]
    return (
        f"add one of these to the folder's path: {listed(lines, 60)}. "
        "A series' number or description also serves, as does a phase such as #50%."
    )


def _files_in(folder: Path, name: str) -> list[Path]:
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [child for child in folders if not child.startswith(".")]
        paths += [Path(parent, file) for file in names if not file.startswith("._")]
        if len(paths) > MAX_FILES:
            raise InputError(f"{name} is over the limit of {MAX_FILES:,} files; give one study.")
    return sorted(path for path in paths if path.is_file())


def _slice(path: Path, name: str) -> Slice | None:
    """Return None for what is no DICOM image."""
    damaged = InputError(f"{name} has a damaged file, '{path.name}'; copy it again.")
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            start = file.read(132)
            # Old files have no preamble, and begin with group 2 or 8.
            if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
                if path.suffix.lower() == ".dcm" and len(start) < 132:
                    raise damaged
                return None
            file.seek(0)
            data = pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=_TAGS)
            header: dict[str, Any] = {
                e.keyword: list(e.value) if e.VM > 1 else e.value for e in data if e.VM
            }
        if "Rows" not in header or "Columns" not in header:
            if "Image Storage" in getattr(
                data.file_meta.get("MediaStorageSOPClassUID"), "name", ""
            ):
                raise damaged
            return None
        placed = {"ImagePositionPatient", "ImageOrientationPatient"} <= header.keys()
        if not placed or int(header.get("NumberOfFrames", 1)) > 1:
            return Slice(path, None, header | {"ImageOrientationPatient": ()})
        turn = np.array(header["ImageOrientationPatient"], float).reshape(6)
        position = np.array(header["ImagePositionPatient"], float).reshape(3)
        if (
            not np.isfinite([*turn, *position]).all()
            or np.linalg.norm(np.cross(turn[:3], turn[3:])) < 0.9
        ):
            raise damaged
    except Exception as error:  # pydicom has no one type for a file that it cannot parse.
        raise damaged from error
    return Slice(path, position, header | {"ImageOrientationPatient": turn})


def _split(slices: list[Slice], name: str) -> list[Stack]:
    """Part a series that visits each position several times."""
    if _each_place_once(slices):
        return [Stack(slices)]
    by_place = defaultdict(list)
    for found in sorted(slices, key=lambda s: s.number("InstanceNumber") or 0):
        by_place[_place(found)].append(found)
    keys = [[s.percent for s in slices], *([s.number(tag) for s in slices] for tag in _ORDER_TAGS)]
    if all(s.number("InstanceNumber") is not None for s in slices):
        turns = {s.path: float(n) for same in by_place.values() for n, s in enumerate(same, 1)}
        keys.append([turns[s.path] for s in slices])
    for values in keys:
        phases = defaultdict(list)
        for value, found in zip(values, slices, strict=True):
            phases[value].append(found)
        # By mere turn, a missing slice would put its neighbours in the wrong phase.
        least = len(by_place) * (1 if values is keys[-1] else 0.9)
        if None not in phases and all(
            _each_place_once(p) and len(p) >= least for p in phases.values()
        ):
            return [Stack(part, phase) for phase, part in phases.items()]
    raise InputError(
        f"{name} has repeated slices in {Stack(slices)} that form no whole phases; "
        "export the series again, or keep one slice for each position."
    )


def _place(found: Slice) -> tuple[float, ...]:
    return () if found.position_lps is None else tuple(found.position_lps.round(2).tolist())


def _each_place_once(slices: list[Slice]) -> bool:
    return len(set(map(_place, slices))) == len(slices)
