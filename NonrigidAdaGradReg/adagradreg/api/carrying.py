"""Taking images, doses, labels, segmentations, models and points through a transform."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.intensities import background_of, looks_like_labels
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.names import KINDS, SIDES
from adagradreg.core.settings import Settings
from adagradreg.core.text import read_text
from adagradreg.files import folders, landmarks, metadata, models
from adagradreg.files.choices import split_choice
from adagradreg.files.images import VOLUME_SUFFIXES, ImageLike, as_image, write_image
from adagradreg.files.markups_json import with_points

_POINT_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv", ".txt", ".pts")


@dataclass(frozen=True)
class Carried:
    thing: Any
    kind: str
    """`image`, `dose`, `labels`, `segmentation`, `model` or `points`."""
    document: str | None = None
    """The markups file that the points came from."""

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

    def write(self, path: Path, overwrite: bool) -> None:
        with folders.staged_file(path, overwrite) as staging:
            if self.kind == "model":
                models.write_model(self.thing, staging)
            elif self.kind != "points":
                metadata.check_format(self.thing, staging)
                write_image(self.thing, staging, compress=self.kind in ("labels", "segmentation"))
            elif self.document is not None and path.suffix.lower() == ".json":
                staging.write_text(self.document, encoding="utf-8")
            else:
                landmarks.write_landmarks(landmarks.as_landmarks(self.thing, "carried"), staging)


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
            raise InputError(f"The input '{path}' does not exist; check the path.")
        if path is not None and models.is_model(path):
            source = models.read_model(path)
        if hasattr(source, "GetPolys"):
            return Carried(models.moved(source, lambda points: self.points(points, to)), "model")
        if isinstance(source, sitk.Image) or (path and path.suffix.lower() not in _POINT_SUFFIXES):
            return self._image(as_image(source, "input"), to, grid, kind)
        own, space = (
            self.moving if to == "fixed" else self.fixed,
            Settings(landmark_space=landmark_space),
        )
        given = landmarks.as_landmarks(source, "input", own, space.landmark_space)
        points_lps = self.points(given.points_lps, to)
        if path is None and not isinstance(source, Landmarks):
            return Carried(points_lps[:, : np.shape(source)[-1]], "points")
        document = None
        if path is not None and path.suffix.lower() == ".json":
            try:
                document = with_points(read_text(path), points_lps)
            except InputError as error:
                raise InputError(f"The input '{path}' {error}") from None
        return Carried(Landmarks(points_lps, given.names, given.reading), "points", document)

    def points(self, points_lps: Array, to: str) -> Array:
        """An image reaches the fixed space through the transform, and so points by its inverse."""
        from adagradreg.registration.mapping import carry_points

        placed, carried = np.isfinite(points_lps).all(axis=1), np.full(points_lps.shape, np.nan)
        carried[placed] = carry_points(self.transform, points_lps[placed], backward=to == "fixed")
        return carried

    def _image(
        self, image: sitk.Image, to: str, grid: ImageLike | Grid | None, kind: str
    ) -> Carried:
        voxels = sitk.GetArrayViewFromImage(image)
        if metadata.segment_numbers(image):
            kind = "segmentation"
        elif kind == "auto":
            is_dose = metadata.is_dose(image)
            kind = "dose" if is_dose else "labels" if looks_like_labels(voxels) else "image"
        labels = kind in ("labels", "segmentation")
        is_2d = metadata.dimension_of(image) == 2
        if not self.fixed.is_flat and (is_2d or (Grid.of(image).is_flat and not labels)):
            raise InputError("The input is a single slice; give a volume.")
        if grid is None:
            grid = self.fixed if to == "fixed" else self.moving
        elif not isinstance(grid, Grid):
            grid = Grid.of(
                image if isinstance(grid, str) and grid == "input" else as_image(grid, "grid")
            )
        # Only CT and its like go below zero. Whatever else is nothing where it is absent.
        has_background = kind == "image" and (
            self.fixed.is_flat or (voxels.ndim == 3 and voxels.min() < 0)
        )
        warped = self.warp(image, grid, labels, to == "moving", None if has_background else 0)
        warped = metadata.copied(image, warped)
        return Carried(flat.flattened_image(warped) if is_2d else warped, kind)

    def warp(
        self,
        image: sitk.Image,
        grid: Grid,
        labels: bool,
        backward: bool = False,
        background: Array | float | None = None,
    ) -> sitk.Image:
        from adagradreg.registration.warping import warp

        if background is None:
            background = 0 if labels else background_of(sitk.GetArrayViewFromImage(image))
        return warp(
            self.device,
            image,
            self.transform,
            grid,
            labels=labels,
            background=background,
            backward=backward,
        )
