"""Taking images, doses, labels, segmentations, models and points through a transform."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.names import KINDS, SIDES
from adagradreg.core.settings import Settings
from adagradreg.core.text import quoted, read_text
from adagradreg.core.voxel_kinds import could_be_labels, kind_of, outside_value
from adagradreg.files import landmarks, metadata, models
from adagradreg.files.choices import split_choice
from adagradreg.files.images import VOLUME_SUFFIXES, ImageLike, as_image, write_image
from adagradreg.files.markups_json import with_points

_POINT_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv", ".txt", ".pts")
_LABELLED = ("labels", "segmentation")
_UNBLENDED = "an image that may hold labels"


@dataclass(frozen=True)
class Carried:
    thing: Any
    kind: str
    """`image`, `dose`, `labels`, `segmentation`, `model` or `points`."""
    document: str | None = None
    """The markups file that the points came from."""
    reading: str = ""
    """How the source was read, where there was a choice."""
    is_lost: bool = False
    """The image held something, and none of it has reached the grid."""

    def name_for(self, source: Path) -> str:
        """Return the source's name, with another ending if its own cannot be written."""
        name = Path(split_choice(source)[0]).name
        if self.kind == "points":
            return name if name.lower().endswith((".json", ".fcsv", ".csv")) else f"{name}.mrk.json"
        return (
            name
            if self.kind == "model" or name.lower().endswith(VOLUME_SUFFIXES)
            else f"{name}.nrrd"
        )

    def write(self, path: Path) -> None:
        if self.kind == "model":
            models.write_model(self.thing, path)
        elif self.kind != "points":
            metadata.check_format(self.thing, path)
            write_image(self.thing, path, compress=self.kind in _LABELLED)
        elif self.document is not None and path.suffix.lower() == ".json":
            path.write_text(self.document, encoding="utf-8")
        else:
            landmarks.write_landmarks(landmarks.as_landmarks(self.thing, "carried"), path)


@dataclass(frozen=True)
class Carrier:
    transform: sitk.Transform
    """Of the shape that `core.transforms` composes."""
    fixed: Grid
    moving: Grid
    device: str

    def carry(
        self,
        source: Any,
        to: str = "fixed",
        grid: ImageLike | Grid | None = None,
        kind: str = "auto",
        landmark_space: str = "auto",
    ) -> Carried:
        for name, value, allowed in [("to", to, SIDES), ("kind", kind, KINDS)]:
            if value not in allowed:
                raise InputError(f"{name} cannot be {value!r}; use one of {', '.join(allowed)}.")
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if path is not None and not os.path.exists(split_choice(path)[0]):
            raise InputError(f"The input {quoted(path)} does not exist; check the path.")
        if path is not None and models.is_model(path):
            source = models.read_model(path)
        own = self.moving if to == "fixed" else self.fixed
        if hasattr(source, "GetPolys"):
            check_meets(own, [models.points_of(source)], to)
            return Carried(models.moved(source, lambda points: self.points(points, to)), "model")
        if isinstance(source, sitk.Image) or (path and path.suffix.lower() not in _POINT_SUFFIXES):
            image = as_image(source, "input", prefer_dose=kind == "dose")
            return self.carry_image(image, to, grid, told_kind(image, kind))
        space = Settings(landmark_space=landmark_space).landmark_space
        given = landmarks.as_landmarks(source, "input", own, space)
        check_meets(own, [given.points_lps], to)
        points_lps = self.points(given.points_lps, to)
        if path is None and not isinstance(source, Landmarks):
            return Carried(points_lps[:, : np.shape(source)[-1]], "points")
        document = None
        if path is not None and path.suffix.lower() == ".json":
            try:
                document = with_points(read_text(path), points_lps)
            except InputError as error:
                raise InputError(f"The input {quoted(path)} {error}") from None
        return Carried(
            Landmarks(points_lps, given.names, given.reading), "points", document, given.reading
        )

    def points(self, points_lps: Array, to: str) -> Array:
        """An image reaches the fixed space through the transform, and so points by its inverse."""
        from adagradreg.registration.mapping import carry_points

        placed, carried = np.isfinite(points_lps).all(axis=1), np.full(points_lps.shape, np.nan)
        carried[placed] = carry_points(self.transform, points_lps[placed], backward=to == "fixed")
        return carried

    def carry_image(
        self, image: sitk.Image, to: str, grid: ImageLike | Grid | None, kind: str
    ) -> Carried:
        is_2d = metadata.dimension_of(image) == 2
        if not self.fixed.is_flat and (is_2d or (Grid.of(image).is_flat and kind not in _LABELLED)):
            raise InputError("The input is a single slice; give a volume.")
        if grid is None:
            grid = self.fixed if to == "fixed" else self.moving
        elif not isinstance(grid, Grid):
            grid = Grid.of(
                image if isinstance(grid, str) and grid == "input" else as_image(grid, "grid")
            )
        check_meets(self.moving if to == "fixed" else self.fixed, [Grid.of(image)], to)
        carried = self.resample(image, to, grid, kind)
        check_arrived([carried], to)
        warped = metadata.copied(image, carried.thing)
        warped = flat.flattened_image(warped) if is_2d else warped
        return Carried(warped, kind, reading=metadata.reading_of(image))

    def resample(self, image: sitk.Image, to: str, grid: Grid, kind: str) -> Carried:
        """The one rule: labels take the nearest voxel, and only a scan has a background."""
        from adagradreg.registration.warping import warp

        voxels = sitk.GetArrayViewFromImage(image)
        outside = outside_value(voxels) if kind in ("image", _UNBLENDED) else 0
        options = {"labels": kind in (*_LABELLED, _UNBLENDED), "backward": to == "moving"}
        warped = warp(self.device, image, self.transform, grid, background=outside, **options)
        is_blank, was_blank = (
            _is_all(values, outside) for values in (sitk.GetArrayViewFromImage(warped), voxels)
        )
        return Carried(warped, kind, is_lost=is_blank and not was_blank)


def told_kind(image: sitk.Image, kind: str) -> str:
    """Return what the user, the header or the voxels say that an image holds; or ask."""
    stated = metadata.stated_kind(image)
    if kind != "auto" and stated != "segmentation":
        return kind
    found = stated or kind_of(sitk.GetArrayViewFromImage(image))
    if found is None and not metadata.is_from_scanner(image):
        raise InputError(
            "The input's whole numbers may be labels, which must not be blended, or measured "
            "values, which should be; give its kind as labels, dose or image (--kind, or in a "
            "list of cases the column carry_labels, carry_dose or carry_image)."
        )
    return found or "image"


def safest_kind(image: sitk.Image, labels: bool | None) -> str:
    """As `told_kind`, for where nobody can be asked."""
    stated = metadata.stated_kind(image)
    if labels or (labels is None and stated in _LABELLED):
        return "labels"
    if stated is not None:
        return "dose"
    is_doubtful = labels is None and could_be_labels(sitk.GetArrayViewFromImage(image))
    return _UNBLENDED if is_doubtful else "image"


def check_meets(scan: Grid, parts: Sequence[Grid | Array], to: str) -> None:
    """Refuse data, given as grids or as points, of which no part touches the scan it comes from."""

    def misses(part: Grid | Array) -> bool:
        if isinstance(part, Grid):
            return not (scan.meets(part.corners_lps()) and part.meets(scan.corners_lps()))
        placed = part[np.isfinite(part).all(axis=1)]
        return len(placed) > 0 and not scan.meets(placed, max(scan.spacing))

    if parts and all(map(misses, parts)):
        side = SIDES[to == "fixed"]
        raise InputError(
            f"The input lies wholly outside the {side} image; check that it belongs to that scan, "
            "and the direction in which it is carried."
        )


def check_arrived(parts: Sequence[Carried], to: str) -> None:
    if parts and all(part.is_lost for part in parts):
        raise InputError(
            f"Nothing in the input reaches the grid on the {to} side: it lies outside, or between "
            "the voxels; check that it belongs to the scan, or choose a larger or finer grid."
        )


def _is_all(voxels: Array, value: Array | float) -> bool:
    value = np.asarray(value if voxels.dtype.kind == "f" else np.round(value), voxels.dtype)
    # The middle plane nearly always settles it.
    return all((part == value).all() for part in (voxels[len(voxels) // 2], voxels))
