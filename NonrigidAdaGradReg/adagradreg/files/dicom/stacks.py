"""Sorting DICOM frames into stacks: one for each series, or each volume of a series."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.text import folded_name, listed, quoted
from adagradreg.files.dicom.frames import ORDER_TAGS, Frame, frames_of
from adagradreg.files.dicom.phase import Phase
from adagradreg.files.source_files import dicom_files_in

# Headers round each slice's numbers by themselves.
_SAME_AXIS, _SAME_PLACE_PIXELS = 0.01, 0.02
_SHARED_TAGS = ("SeriesInstanceUID", "SOPClassUID", "Rows", "Columns")


@dataclass(frozen=True, eq=False)
class Stack:
    frames: list[Frame]
    number: float | None = None
    """Its place among the volumes of its series, if that has several."""

    @property
    def header(self) -> dict[str, Any]:
        return self.frames[0].header

    @property
    def phase(self) -> Phase | None:
        return self.frames[0].phase

    @property
    def is_dose(self) -> bool:
        return self.header.get("Modality") == "RTDOSE" or "DoseGridScaling" in self.header

    @property
    def is_mosaic(self) -> bool:
        return "MOSAIC" in self.frames[0].values("ImageType")

    @property
    def is_colour(self) -> bool:
        return not str(self.header.get("PhotometricInterpretation", "MONO")).startswith("MONO")

    @property
    def time(self) -> float | None:
        return self.frames[0].number(ORDER_TAGS[0]) or self.frames[0].number(ORDER_TAGS[1])

    @property
    def order(self) -> tuple[float, ...]:
        phase = self.phase.order if self.phase else None
        values = phase, self.time, self.frames[0].number("SeriesNumber"), self.number
        return tuple(np.inf if value is None else value for value in values)

    @property
    def rank(self) -> int:
        """Where the user chooses nothing, a scan goes before what is exported beside it."""
        if self.frames[0].position_lps is None or self.header.get("Modality") == "SEG":
            return 2
        is_volume = len(self.frames) > 1 or self.is_mosaic
        return 0 if is_volume and not (self.is_dose or self.is_colour) else 1

    def names(self) -> list[str]:
        """Return what users may call it."""
        tags = ("SeriesNumber", "SeriesInstanceUID", "SeriesDescription", "Modality")
        names = [self.header.get(tag, "") for tag in tags]
        names += [self.phase, Phase(self.phase.percent)] if self.phase else []
        return [folded_name(str(name)) for name in names]

    def __str__(self) -> str:
        parts = [self.header.get(tag, "") for tag in ("Modality", "SeriesDescription")]
        if self.number is not None:
            parts.append(f"phase {self.phase or format(self.number, 'g')}")
        number = self.header.get("SeriesNumber", "without number")
        return quoted(" ".join([f"series {number}", *map(str, filter(None, parts))]))


def find_stacks(path: Path, name: str) -> list[Stack]:
    """Return the volumes in a file, or in a folder and below it, in the order of their phases."""
    groups: dict[tuple[Any, ...], dict[tuple[Any, ...], Frame]] = defaultdict(dict)
    turns: dict[Any, list[Frame]] = defaultdict(list)
    for file in dicom_files_in(path) if path.is_dir() else [path]:
        for frame in frames_of(file, name):
            header = frame.header
            shape = (_is_scout(frame), *(str(header.get(tag)) for tag in _SHARED_TAGS))
            instance = str(header.get("SOPInstanceUID", file))
            # The doses of a plan's beams share a series, and each is whole in its file.
            is_whole = Stack([frame]).is_dose and (frame.number("NumberOfFrames") or 1) > 1
            alone = instance if is_whole or frame.position_lps is None else None
            # A file that was copied twice counts once.
            copy = instance, frame.index, str(frame.position_lps), frame.phase
            groups[shape, _first_parallel(frame, turns[shape]), alone][copy] = frame
    stacks = [stack for group in groups.values() for stack in _split(list(group.values()), name)]
    if not stacks:
        raise InputError(
            f"{name} is a folder with no DICOM images; give an image file."
            if path.is_dir()
            else f"{name} is DICOM but no image, as a structure set, plan or registration is; "
            "give an image, or convert it with SlicerRT."
        )
    scans = [stack for stack in stacks if not _is_scout(stack.frames[0])]
    return sorted(scans or stacks, key=lambda stack: (stack.order, stack.frames[0].path))


def chosen(stacks: list[Stack], choice: str | None, name: str) -> list[Stack]:
    """A choice is one of a stack's names, or `n` and its place in the list."""
    if choice is None:
        best = min(stack.rank for stack in stacks)
        return [stack for stack in stacks if stack.rank == best]
    wanted = folded_name(choice)
    found = [s for n, s in enumerate(stacks, 1) if wanted in (f"n{n}", *s.names())]
    if not found:
        raise InputError(f"{name} has no series {quoted(choice)}; {how_to_choose(stacks, stacks)}")
    return found


def how_to_choose(found: list[Stack], stacks: list[Stack]) -> str:
    lines = [f"#n{n} ({s}, {len(s.frames)} slices)" for n, s in enumerate(stacks, 1) if s in found]
    return (
        f"add one of these to its path: {listed(lines, 60)}. "
        "A series' number or description also serves, as does a phase such as #50%."
    )


def _is_scout(frame: Frame) -> bool:
    return bool({"LOCALIZER", "SCREEN SAVE"} & {*frame.values("ImageType")})


def _first_parallel(frame: Frame, seen: list[Frame]) -> Frame | None:
    if frame.axes_lps is None:
        return None
    for other in seen:
        if np.abs(frame.axes_lps - other.axes_lps).max() < _SAME_AXIS:
            return other
    seen.append(frame)
    return frame


def _split(frames: list[Frame], name: str) -> list[Stack]:
    """Part a series that visits each position several times."""
    places = _places(frames)
    count = len(set(places.values()))
    if count == len(frames) or Stack(frames).is_mosaic:
        return [Stack(frames)]
    for values, least_share in _ways_to_tell_apart(frames, places):
        volumes = defaultdict(list)
        for value, frame in zip(values, frames, strict=True):
            volumes[value].append(frame)
        if None not in volumes and all(
            len({places[frame] for frame in part}) == len(part) >= least_share * count
            for part in volumes.values()
        ):
            return [Stack(part, number) for number, part in volumes.items()]
    raise InputError(
        f"{name} has repeated slices in {Stack(frames)} that form no whole phases; "
        "export the series again, or keep one slice for each position."
    )


def _places(frames: list[Frame]) -> dict[Frame, tuple[int, ...]]:
    """Number the distinct coordinates along each axis."""
    if frames[0].position_lps is None:
        return dict.fromkeys(frames, ())
    pixel_mm, numbers = frames[0].pixel_mm, []
    same_mm = _SAME_PLACE_PIXELS * (1 if pixel_mm is None else min(pixel_mm))
    for along in np.array([frame.position_lps for frame in frames]).T:
        ordered = np.sort(along)
        numbers.append(np.searchsorted(ordered[1:][np.diff(ordered) > same_mm], along, "right"))
    return dict(zip(frames, map(tuple, np.transpose(numbers).tolist()), strict=True))


def _ways_to_tell_apart(
    frames: list[Frame], places: dict[Frame, tuple[int, ...]]
) -> Iterator[tuple[list[float | None], float]]:
    """Yield a number for each frame, and the share of the positions that a volume must have."""
    yield [frame.phase.order if frame.phase else None for frame in frames], 0.9
    for tag in ORDER_TAGS:
        yield [frame.number(tag) for frame in frames], 0.9

    def turn(frame: Frame) -> tuple[Any, ...]:
        numbers = (frame.number(tag) or 0 for tag in ("EffectiveEchoTime", "InstanceNumber"))
        return frame.values("DimensionIndexValues"), *numbers, frame.index

    in_one_file = len({frame.path for frame in frames}) == 1
    if in_one_file or all(frame.number("InstanceNumber") is not None for frame in frames):
        visits: dict[tuple[int, ...], int] = defaultdict(int)
        turns: dict[Frame, float | None] = {}
        for frame in sorted(frames, key=turn):
            visits[places[frame]] += 1
            turns[frame] = visits[places[frame]]
        # By mere turn, a missing slice would put its neighbours in the wrong phase.
        yield [turns[frame] for frame in frames], 1
