"""The outcome of a registration."""

import os
from pathlib import Path

import SimpleITK as sitk

from adagradreg.core import landmarks
from adagradreg.core.errors import InputError
from adagradreg.core.record import Record
from adagradreg.core.transforms import map_points
from adagradreg.core.tre import Tre
from adagradreg.files import folders, result_folder
from adagradreg.files.images import ImageLike, as_volume
from adagradreg.files.landmarks import LandmarksLike, as_landmarks


class Result:
    """Made by `register` and by `load`."""

    def __init__(
        self,
        transform: sitk.Transform,
        record: Record,
        pairs: landmarks.Pairs | None,
        *,
        moving: sitk.Image | None = None,
        warped_path: Path | None = None,
    ) -> None:
        self.transform = transform
        """Maps fixed points to moving points, in LPS millimetres."""
        self.record = record
        """The settings, the metric chosen, the linear motion, the losses and the times."""
        self.landmarks = pairs
        """The pairs that were given to `register`, if any."""
        self._moving, self._warped_path = moving, warped_path
        self._warped: sitk.Image | None = None

    @property
    def warped(self) -> sitk.Image:
        """The moving image on the fixed grid, computed on first use."""
        if self._warped is None:
            if self._moving is not None:
                self._warped, self._moving = self.warp(self._moving), None
            else:
                self._warped = as_volume(self._warped_path or "", "warped image")
        return self._warped

    def warp(self, image: ImageLike, *, labels: bool = False) -> sitk.Image:
        """Resample any volume from the moving image's space onto the fixed grid.

        With `labels`, values are never mixed, and what the image does not cover is 0.
        """
        image = as_volume(image, "image")

        from adagradreg.registration.warping import warp

        # A result from a GPU may be opened where there is none.
        device = "cpu" if self.record.settings.device == "cpu" else "auto"
        return warp(image, self.transform, self.record.fixed_grid, labels, device)

    def tre(
        self, fixed_points: LandmarksLike | None = None, moving_points: LandmarksLike | None = None
    ) -> Tre:
        """Measure the error at these landmarks, or at those given to `register`."""
        pairs = pair_sources(fixed_points, moving_points) or self.landmarks
        if pairs is None:
            raise InputError("This result has no landmarks; pass the fixed and the moving ones.")
        return Tre.of(pairs, map_points(self.transform, pairs.fixed_lps))

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the result folder, whole or not at all."""
        with folders.staged(Path(folder), overwrite, result_folder.NAMES) as staging:
            tre = None if self.landmarks is None else self.tre()
            result_folder.write(staging, self.transform, self.warped, self.record, tre)

    def __repr__(self) -> str:
        record = self.record
        tre = "" if self.landmarks is None else f", TRE {self.tre()}"
        seconds = record.seconds["total"]
        return f"<Result: {record.settings.stage}, {record.metric.name}, {seconds:.1f} s{tre}>"


def load(folder: str | os.PathLike[str]) -> Result:
    """Open a result folder. Only warping another image needs torch."""
    folder = Path(folder)
    return Result(*result_folder.read(folder), warped_path=folder.absolute() / result_folder.WARPED)


def pair_sources(
    fixed: LandmarksLike | None, moving: LandmarksLike | None
) -> landmarks.Pairs | None:
    if fixed is None and moving is None:
        return None
    if fixed is None or moving is None:
        missing = "fixed" if fixed is None else "moving"
        raise InputError(f"The {missing} landmarks are missing; give both lists, or neither.")
    return landmarks.pair(as_landmarks(fixed, "fixed"), as_landmarks(moving, "moving"))
