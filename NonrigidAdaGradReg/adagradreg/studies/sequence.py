"""Registering every phase of a sequence to one reference."""

import numbers
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.api.inputs import Inputs, Sources, inside
from adagradreg.api.register import register_after, unmoved
from adagradreg.api.result import Result
from adagradreg.core import presets
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Grid
from adagradreg.core.progress import CancelCallback, Monitor, ProgressCallback
from adagradreg.core.text import folded_name, listed
from adagradreg.files.images import ImageLike, as_registrable
from adagradreg.files.landmarks import LandmarksLike, as_landmarks
from adagradreg.files.phases import as_phases
from adagradreg.files.source_files import paths_among
from adagradreg.files.structures import StructuresLike
from adagradreg.studies.sequence_result import SequenceResult

_PER_PAIR = ("landmarks", "guides", "segmentation")


def sequence(
    phases: Any,
    reference: int | ImageLike = 0,
    *,
    landmarks: Sequence[LandmarksLike | None] | None = None,
    reference_landmarks: LandmarksLike | None = None,
    contour: StructuresLike | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **arguments: Any,
) -> SequenceResult:
    """Find a transform from the reference to each phase.

    The reference is a phase's number or name, or another volume. `landmarks` has a list for each
    phase. The `reference_landmarks` and the `contour` are followed through all phases. Other
    keywords are settings, or masks, `rigid`, `focus` and `initial` for every phase.
    """
    shared, chosen = Sources.split(arguments)
    for name in arguments.keys() - chosen.keys():
        if name.endswith(_PER_PAIR) and arguments[name] is not None:
            raise InputError(f"A sequence takes no {name}; use landmarks or contour.")
    settings, (volumes, names) = presets.resolve(**chosen), as_phases(phases)
    given = [*(phases if isinstance(phases, list | tuple) else [phases]), reference, contour]
    fixed, own = _reference(reference, volumes, names)
    lists = [None] * len(volumes) if landmarks is None else list(landmarks)
    if len(lists) != len(volumes):
        raise InputError(
            f"There are {len(lists)} landmark lists for {len(volumes)} phases; give one for each."
        )
    paths = paths_among(
        [*given, *lists, reference_landmarks, *vars(shared).values()], shared.initial
    )
    if reference_landmarks is None and own is not None:
        reference_landmarks = lists[own]
    points = None
    if reference_landmarks is not None:
        points = as_landmarks(
            reference_landmarks, "reference", Grid.of(fixed), settings.landmark_space
        )
    elif any(found is not None for found in lists):
        raise InputError("The reference has no landmarks to pair the phases' with; give them too.")
    structures = inside(contour, "contour", "reference", Grid.of(fixed))
    inputs = []
    for name, volume, found in zip(names, volumes, lists, strict=True):
        sources = replace(
            shared, fixed_landmarks=None if found is None else points, moving_landmarks=found
        )
        try:
            inputs.append(Inputs.read(fixed, volume, sources, settings.landmark_space))
        except InputError as error:
            raise InputError(f"Phase {name}: {error}") from None

    results: dict[int, Result] = {}
    monitor, count, first = Monitor(progress, cancel), len(volumes) - (own is not None), None
    for chain in _chains(len(volumes), own):
        neighbour = first
        for index in chain:
            part = monitor.part(
                len(results) / count, (len(results) + 1) / count, f"Phase {names[index]}"
            )
            results[index], neighbour = register_after(neighbour, inputs[index], settings, part)
            first = first or neighbour
    if own is not None and first is not None:
        results[own] = unmoved(inputs[own], first)
    ordered = [results[n] for n in range(len(names))]
    return SequenceResult(names, ordered, own, points, structures, paths)


def _reference(
    reference: Any, volumes: list[sitk.Image], names: list[str]
) -> tuple[sitk.Image, int | None]:
    """Return it, and its place among the phases if it is one of them."""
    folded = list(map(folded_name, names))
    if isinstance(reference, str) and folded_name(reference) in folded:
        reference = folded.index(folded_name(reference))
    elif isinstance(reference, str) and re.fullmatch(r"[\d.]+(%(in|ex)?)?", folded_name(reference)):
        reference = int(reference) if reference.isdecimal() else -1
    if isinstance(reference, numbers.Integral):
        if not 0 <= int(reference) < len(volumes):
            raise InputError(
                f"The reference is no phase; use 0 to {len(volumes) - 1}, or {listed(names)}."
            )
        return volumes[int(reference)], int(reference)
    fixed = as_registrable(reference, "reference")
    voxels = sitk.GetArrayViewFromImage(fixed)
    for index, volume in enumerate(volumes):
        if Grid.of(volume) == Grid.of(fixed) and np.array_equal(
            sitk.GetArrayViewFromImage(volume), voxels
        ):
            return fixed, index
    return fixed, None


def _chains(count: int, own: int | None) -> list[list[int]]:
    """Go round the cycle both ways, so that each phase follows one that has moved a little less."""
    if own is None:
        return [list(range(count))]
    others = [(own + step) % count for step in range(1, count)]
    return [others[: count // 2], others[count // 2 :][::-1]]
