"""Reading and checking all that a registration is given, before any work starts."""

import itertools
import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import SimpleITK as sitk

from adagradreg.core import landmarks
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Grid
from adagradreg.core.guidance import MAX_GUIDES, Guidance
from adagradreg.core.landmarks import Landmarks, Pairs
from adagradreg.core.names import SIDES
from adagradreg.core.settings import Settings
from adagradreg.core.structures import Structure
from adagradreg.core.transforms import change_of_unit
from adagradreg.files import metadata, result_folder
from adagradreg.files.images import ImageLike, as_image, as_registrable
from adagradreg.files.landmarks import LandmarksLike, as_landmarks
from adagradreg.files.source_files import paths_among
from adagradreg.files.structures import StructuresLike, as_structures
from adagradreg.files.transforms import as_transform, check_not_mirrored

_FEWEST_MASK_VOXELS = 500
_SAMPLES = 2000
# Below ten, since two scans of one body differ somewhat in any case.
_ABOUT_TENFOLD = 6.5


@dataclass(frozen=True)
class Sources:
    """The optional inputs, as users give them. `docs/python.md` describes each."""

    fixed_landmarks: LandmarksLike | None = None
    moving_landmarks: LandmarksLike | None = None
    fixed_segmentation: StructuresLike | None = None
    moving_segmentation: StructuresLike | None = None
    focus: StructuresLike | None = None
    fixed_mask: StructuresLike | None = None
    moving_mask: StructuresLike | None = None
    initial: Any = None
    fixed_guides: LandmarksLike | None = None
    moving_guides: LandmarksLike | None = None
    rigid: StructuresLike | None = None

    @classmethod
    def split(cls, arguments: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Return the sources among these keywords, and the others."""
        names = {field.name for field in fields(cls)}
        others = {name: value for name, value in arguments.items() if name not in names}
        return cls(**{name: arguments[name] for name in names & arguments.keys()}), others


@dataclass(frozen=True)
class Inputs:
    fixed: sitk.Image
    moving: sitk.Image
    pairs: Pairs | None
    guidance: Guidance
    segmentations: tuple[tuple[Structure, ...], tuple[Structure, ...]]
    focus: tuple[Structure, ...]
    guided: Pairs | None
    """This run's guides, and those of the result that it starts from."""
    readings: dict[str, str]
    paths: tuple[Path, ...]
    """What was read, and so must never be replaced."""

    @classmethod
    def read(cls, fixed: ImageLike, moving: ImageLike, sources: Sources, space: str) -> Self:
        """`space` is the setting `landmark_space`."""
        images = _images(fixed, moving)
        paths = paths_among([fixed, moving, *vars(sources).values()], sources.initial)
        initial, earlier_guides = _initial(sources.initial, Grid.of(images[0]))
        _check_units(*images, initial)
        return cls._around(*images, sources, space, initial, paths).guided_by(earlier_guides)

    @classmethod
    def read_to_check(
        cls, fixed: ImageLike, moving: ImageLike, transform: Any, sources: Sources, space: str
    ) -> tuple[Self, sitk.Transform]:
        """Also return the transform, which places the images as `initial` does for `read`."""
        images = _images(fixed, moving)
        given = as_transform(transform, "transform", Grid.of(images[0]))
        _check_units(*images, given)
        initial, earlier_guides = _initial(sources.initial, Grid.of(images[0]))
        return cls._around(*images, sources, space, initial, ()).guided_by(earlier_guides), given

    @classmethod
    def _around(
        cls,
        fixed: sitk.Image,
        moving: sitk.Image,
        sources: Sources,
        space: str,
        initial: sitk.Transform | None,
        paths: tuple[Path, ...],
    ) -> Self:
        grids = {"fixed": Grid.of(fixed), "moving": Grid.of(moving)}
        readings = {"fixed": metadata.reading_of(fixed), "moving": metadata.reading_of(moving)}
        lists: dict[str, Landmarks | None] = {}
        for side, noun in itertools.product(SIDES, ("landmarks", "guides")):
            source, name = getattr(sources, f"{side}_{noun}"), f"{side}_{noun}"
            lists[name] = found = (
                None if source is None else as_landmarks(source, side, grids[side], space)
            )
            readings[name] = found.reading if found else ""
        pairs = paired(lists["fixed_landmarks"], lists["moving_landmarks"], "landmarks")
        guides = paired(lists["fixed_guides"], lists["moving_guides"], "guides")
        _check_points(pairs, guides, grids)

        def structures(name: str, side: str, fewest_voxels: int = 0) -> tuple[Structure, ...]:
            role = {"rigid": "rigid structure"}.get(name, name.replace("_", " "))
            found = inside(getattr(sources, name), role, side, grids[side], fewest_voxels)
            readings[name] = found[0].reading if found else ""
            return found

        guidance = Guidance(
            structures("fixed_mask", "fixed", _FEWEST_MASK_VOXELS),
            structures("moving_mask", "moving", _FEWEST_MASK_VOXELS),
            initial,
            guides,
            structures("rigid", "fixed"),
        )
        segmentations = (
            structures("fixed_segmentation", "fixed"),
            structures("moving_segmentation", "moving"),
        )
        focus = structures("focus", "fixed")
        readings = {name: text for name, text in readings.items() if text}
        return cls(fixed, moving, pairs, guidance, segmentations, focus, guides, readings, paths)

    def guided_by(self, earlier: Pairs | None) -> Self:
        return replace(self, guided=landmarks.joined(earlier, self.guided))


def paired(fixed: Landmarks | None, moving: Landmarks | None, noun: str) -> Pairs | None:
    if fixed is None and moving is None:
        return None
    if fixed is None or moving is None:
        side = "fixed" if fixed is None else "moving"
        raise InputError(f"The {side} {noun} are missing; give both lists, or neither.")
    return landmarks.pair(fixed, moving)


def read_landmarks(
    path: str | os.PathLike[str], image: ImageLike | None = None, landmark_space: str = "auto"
) -> Landmarks:
    """Read any landmark file as LPS millimetres. Voxel indices need their image."""
    grid = None if image is None else Grid.of(as_image(image, "image"))
    return as_landmarks(path, "", grid, Settings(landmark_space=landmark_space).landmark_space)


def _images(fixed: ImageLike, moving: ImageLike) -> tuple[sitk.Image, sitk.Image]:
    # Copies on write, so that later edits by the caller do not reach the result.
    fixed = sitk.Image(as_registrable(fixed, "fixed image"))
    moving = sitk.Image(as_registrable(moving, "moving image"))
    _check_dimensions(fixed, moving)
    return fixed, moving


def _check_units(fixed: sitk.Image, moving: sitk.Image, placing: sitk.Transform | None) -> None:
    own, other = (np.exp(np.log(Grid.of(i).sides_mm).mean(axis=1)) for i in (fixed, moving))
    ratios = other / own / change_of_unit(placing, Grid.of(fixed))
    least = max(ratios.min(), 1 / ratios.max())
    # A specimen's micro-CT may be placed in a clinical scan, but not within one of its voxels.
    spans_few_voxels = ratios[0] * own[0] > own[1] / 2 or own[0] > ratios[1] * own[1] / 2
    if least > _ABOUT_TENFOLD and (placing is None or spans_few_voxels):
        raise InputError(
            f"The fixed image is about {own[1]:.3g} mm across with voxels of {own[0]:.3g} mm, and "
            f"the moving image {other[1]:.3g} mm with {other[0]:.3g} mm, so their units differ; "
            "save both in millimetres, or give an initial transform that places one in the other."
        )


def _check_dimensions(fixed: sitk.Image, moving: sitk.Image) -> None:
    grids = Grid.of(fixed), Grid.of(moving)
    if grids[0].is_flat != grids[1].is_flat:
        slice_side, other = SIDES if grids[0].is_flat else SIDES[::-1]
        raise InputError(
            f"The {slice_side} image is a single slice and the {other} image a volume; give two "
            "of a kind. For a DICOM series, give its folder."
        )
    if metadata.dimension_of(fixed) != metadata.dimension_of(moving):
        raise InputError(
            "One image is 2D and the other a slice with a place in 3D; save both in one format."
        )


def inside(
    source: StructuresLike | None, role: str, side: str, grid: Grid, fewest_voxels: int = 0
) -> tuple[Structure, ...]:
    """Read structures, and check that they belong to an image."""
    structures = as_structures(source, role)
    shown_ml = sum(s.volume_ml * grid.contains(s.points_lps(_SAMPLES)).mean() for s in structures)
    if structures and shown_ml == 0:
        raise InputError(f"The {role} lies outside the {side} image; check that it belongs to it.")
    if structures and shown_ml < fewest_voxels * grid.voxel_ml:
        raise InputError(
            f"The {role} covers under {fewest_voxels} voxels, too few to register; enlarge it."
        )
    return structures


def _check_points(pairs: Pairs | None, guides: Pairs | None, grids: dict[str, Grid]) -> None:
    advice = "check that the list belongs to it and is in LPS millimetres, not RAS or voxel indices"
    if guides is not None and len(guides.names) > MAX_GUIDES:
        raise InputError(f"There are over {MAX_GUIDES:,} guides, the limit; use fewer.")
    for side, grid in grids.items():
        if pairs is not None and not grid.contains(getattr(pairs, f"{side}_lps")).any():
            raise InputError(f"Every {side} landmark lies outside the {side} image; {advice}.")
        if guides is not None:
            within = grid.contains(getattr(guides, f"{side}_lps"), max(grid.spacing))
            if not within.all():
                name = guides.names[int(np.argmin(within))]
                raise InputError(
                    f"The {side} guide {name} lies outside the {side} image; {advice}."
                )


def _initial(source: Any, fixed: Grid) -> tuple[sitk.Transform | None, Pairs | None]:
    """Return the transform to start from, and the guides that shaped it."""
    if source is None:
        return None, None
    guides = getattr(source, "guides", None)
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        stored = result_folder.read(Path(source))
        source, guides = stored.transform, stored.guides
    transform = as_transform(getattr(source, "transform", source), "initial transform", fixed)
    check_not_mirrored(transform, fixed, "initial transform")
    return transform, guides
