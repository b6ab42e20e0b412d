"""Structures from a label map, a Slicer segmentation or an ROI box."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from adagradreg.core.comparison import RGB
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.structures import Structure
from adagradreg.core.text import quoted, read_text
from adagradreg.files.choices import split_choice
from adagradreg.files.images import ImageLike, as_image, image_on
from adagradreg.files.markups_json import parse_box
from adagradreg.files.metadata import reading_of, segment_numbers, text_of

StructuresLike: TypeAlias = ImageLike | list[Structure]

MAX_STRUCTURES = 5000
_MOST_LISTED = 20


def as_structures(source: StructuresLike | None, role: str) -> tuple[Structure, ...]:
    """Return all of a source's structures, or the one chosen as `(source, name)` or `path#name`."""
    if source is None:
        return ()
    if isinstance(source, list) and all(isinstance(item, Structure) for item in source):
        if not source:
            raise _empty(role)
        return tuple(source)
    whole, choice = split_choice(source)
    if isinstance(whole, str | os.PathLike) and Path(whole).suffix.lower() == ".json":
        text = read_text(Path(whole))
        try:
            return (parse_box(text),)
        except InputError as error:
            raise InputError(f"The {role} {quoted(whole)} {error}") from None
    image = as_image(whole, role)
    found = [replace(each, reading=reading_of(image)) for each in _structures_of(image, role)]
    if not found:
        raise _empty(role)
    if choice is None:
        return tuple(found)
    named = [s for s in found if s.name.strip().casefold() == choice.casefold()]
    if chosen := named or [s for s in found if str(s.value) == choice]:
        return tuple(chosen)
    names = ", ".join(structure.name for structure in found[:_MOST_LISTED])
    raise InputError(f"The {role} has no structure {quoted(choice)}; use one of {names}.")


def _empty(role: str) -> InputError:
    return InputError(f"The {role} is empty; check that it is the right one.")


def _structures_of(image: sitk.Image, role: str) -> list[Structure]:
    grid = Grid.of(image)
    layers = sitk.GetArrayViewFromImage(image).reshape(*grid.size[::-1], -1)
    by_layer = [labelled(layers[..., n], grid, role) for n in range(layers.shape[3])]
    numbers = segment_numbers(image)
    if not numbers:
        if len(by_layer) > 1:
            raise InputError(f"The {role} has several values per voxel; use a label map.")
        return by_layer[0]

    def field(number: int, name: str, default: object) -> str:
        return text_of(image, f"Segment{number}_{name}", default)

    known = {(str(n), str(s.value)): s for n, layer in enumerate(by_layer) for s in layer}
    # Before Slicer 4.11, each segment had a layer of its own.
    keys = [(field(n, "Layer", n), field(n, "LabelValue", 1)) for n in numbers]
    return [
        replace(known[key], name=field(number, "Name", number + 1))
        for number, key in zip(numbers, keys, strict=True)
        if key in known
    ]


def labelled(labels: Array, grid: Grid, role: str) -> list[Structure]:
    """Return a structure for each value but 0, named by that value."""
    from scipy import ndimage

    values = np.unique(labels[labels != 0])
    if len(values) > MAX_STRUCTURES or (values != values.round()).any() or (values < 0).any():
        raise InputError(
            f"The {role} is not a label map of up to {MAX_STRUCTURES} whole numbers from 0; "
            "check that it is the right one, or threshold it."
        )
    if not len(values):
        return []
    numbered = labels
    if labels.dtype.kind == "f" or labels.max() > MAX_STRUCTURES:
        numbered = np.searchsorted(values, labels, side="right")
    cuts = filter(None, ndimage.find_objects(numbered))
    return [
        Structure(str(int(value)), labels[cut] == value, grid.part(cut), int(value))
        for value, cut in zip(values, cuts, strict=True)
    ]


def painted(structures: Sequence[Structure], grid: Grid) -> Array:
    """Return a mask of the voxels whose centres lie in any of the structures."""
    inside = np.zeros(grid.size[::-1], bool)
    for structure in structures:
        if cut := grid.cut_around(structure.grid.corners_lps()):
            part = grid.part(cut)
            found = sitk.Resample(
                image_of(structure),
                part.size,
                sitk.Transform(),
                sitk.sitkNearestNeighbor,
                part.origin,
                part.spacing,
                part.direction,
            )
            inside[cut] |= sitk.GetArrayViewFromImage(found).view(bool)
    return inside


def image_of(structure: Structure) -> sitk.Image:
    return image_on(structure.grid, structure.voxels.view(np.uint8))


def as_segmentation(layers: Array, names: Sequence[str], grid: Grid) -> sitk.Image:
    """Return masks, shaped (Z, Y, X, structures), as Slicer's `.seg.nrrd` has them."""
    image = image_on(
        grid, layers.astype(np.uint8) if len(names) > 1 else layers[..., 0].astype(np.uint8)
    )
    for number, name in enumerate(names):
        fields = {
            "ID": f"Segment_{number + 1}",
            "Name": " ".join(name.split()),
            "Layer": number,
            "LabelValue": 1,
            "Color": " ".join(f"{part:.3f}" for part in RGB[number % len(RGB)]),
            "Extent": " ".join(f"0 {count - 1}" for count in grid.size),
        }
        for key, value in fields.items():
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    return image
