"""The outcome of a registration."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from adagradreg.api.carrying import Carried, Carrier, safest_kind
from adagradreg.api.inputs import inside, paired
from adagradreg.core import flat
from adagradreg.core.errors import InputError
from adagradreg.core.evidence import Evidence
from adagradreg.core.landmarks import Pairs
from adagradreg.core.names import EXTRAS, TRANSFORM
from adagradreg.core.record import Record
from adagradreg.core.structures import Structure
from adagradreg.core.transforms import map_points
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Focus, Tolerances, Verdict, judge
from adagradreg.files import folders, ownership, result_folder
from adagradreg.files.images import ImageLike, as_scan, image_on, volume_at, write_image
from adagradreg.files.landmarks import LandmarksLike, as_landmarks
from adagradreg.files.source_files import paths_among
from adagradreg.files.structures import StructuresLike
from adagradreg.files.transforms import write_transform

PathLike = str | os.PathLike[str]


class Result:
    """Made by `register` and by `load`."""

    def __init__(
        self,
        transform: sitk.Transform,
        record: Record,
        pairs: Pairs | None,
        *,
        guides: Pairs | None = None,
        evidence: Evidence | Callable[[], Evidence] | None = None,
        focus: Focus | Sequence[Structure] | None = None,
        fixed: sitk.Image | None = None,
        moving: sitk.Image | None = None,
        folder: Path | None = None,
        inputs: Sequence[Path] = (),
    ) -> None:
        self._in_3d, self._is_2d = transform, record.dimension == 2
        self.record = record
        """The settings, the metric chosen, the linear motion, the losses and the times."""
        self.landmarks = pairs
        """The pairs that were given to `register`, if any."""
        self.guides = guides
        """The pairs that pulled it, or a result that it started from."""
        self._evidence, self._focus = evidence, focus
        self._fixed, self._moving, self._folder = fixed, moving, folder
        self._inverse: sitk.Transform | None = None
        self._inputs = tuple(inputs)
        self._loaded = result_folder.written_in(folder) if folder else {}

    @property
    def transform(self) -> sitk.Transform:
        """Maps fixed points to moving points, in LPS millimetres.

        It is a copy: the verdict is about the transform as it was found.
        """
        return flat.flattened(self._in_3d) if self._is_2d else self._in_3d.Downcast()

    @property
    def carrier(self) -> Carrier:
        # A result from a GPU may be opened where there is none.
        device = "cpu" if self.record.settings.device == "cpu" else "auto"
        return Carrier(self._in_3d, self.record.fixed_grid, self.record.moving_grid, device)

    @cached_property
    def warped(self) -> sitk.Image:
        """The moving image on the fixed grid, computed on first use."""
        if self._moving is not None:
            kind, grid = safest_kind(self._moving, None), self.record.fixed_grid
            return self._as_given(self.carrier.resample(self._moving, "fixed", grid, kind).thing)
        path = (self._folder or Path()) / result_folder.WARPED
        return self._as_given(as_scan(path, "warped image"))

    def warp(self, image: ImageLike, *, labels: bool | None = None) -> sitk.Image:
        """Resample any volume from the moving image's space onto the fixed grid.

        With `labels`, values are never mixed. By default that holds for what could be a label map.
        """
        image = as_scan(image, "image")
        warped = self.carrier.carry_image(image, "fixed", None, safest_kind(image, labels)).thing
        return warped if warped.GetDimension() == 2 else self._as_given(warped)

    def _as_given(self, image: sitk.Image) -> sitk.Image:
        return flat.flattened_image(image) if self._is_2d else image

    def apply(
        self,
        source: Any,
        output: PathLike | None = None,
        *,
        to: str = "fixed",
        grid: ImageLike | None = None,
        kind: str = "auto",
        landmark_space: str = "auto",
        overwrite: bool = False,
    ) -> Any:
        """Carry an image, dose, label map, segmentation, model or points to the other space."""
        options = {"to": to, "grid": grid, "kind": kind, "landmark_space": landmark_space}
        return self.carry(source, output, overwrite, **options).thing

    def carry(
        self, source: Any, output: PathLike | None, overwrite: bool, **options: Any
    ) -> Carried:
        """As `apply`, and also tell what the source was taken for."""
        if output is None:
            return self.carrier.carry(source, **options)
        inputs = [*self._all_inputs(), *paths_among([source, options.get("grid")])]
        folders.check_file(Path(output), overwrite, inputs)
        carried = self.carrier.carry(source, **options)
        with folders.staged_file(Path(output), overwrite, inputs) as staging:
            carried.write(staging)
        return carried

    def _all_inputs(self) -> list[Path]:
        """Those of a loaded result are its own files, but for the report."""
        own = [name for name in result_folder.ALWAYS if name != result_folder.REPORT]
        return [*self._inputs, *(self._folder / name for name in own if self._folder)]

    def inverse(self) -> sitk.Transform:
        """Return the transform from moving points to fixed points."""
        if self._inverse is None:
            from adagradreg.registration.inverse import invert

            carrier = self.carrier
            inverse = invert(carrier.device, self._in_3d, carrier.fixed, carrier.moving)
            self._inverse = flat.flattened(inverse) if self._is_2d else inverse
        return self._inverse

    def displacement_field(self) -> sitk.Image:
        from adagradreg.registration.fields import displacement_field

        field = self._as_given(displacement_field(self._in_3d, self.record.fixed_grid))
        return sitk.Compose(*(volume_at(field, n) for n in (0, 1))) if self._is_2d else field

    def jacobian_map(self) -> sitk.Image:
        """Return the Jacobian determinant on the fixed grid."""
        from adagradreg.registration.fields import jacobian_map

        return self._as_given(
            jacobian_map(self.carrier.device, self._in_3d, self.record.fixed_grid)
        )

    def doubt_map(self) -> sitk.Image:
        """Return the shift in mm that block matching still finds; NaN where it cannot tell."""
        if self.evidence is None:
            raise InputError("This result was saved without its maps; use adagradreg.check.")
        return self._as_given(image_on(self.evidence.maps.grid, self.evidence.maps["doubt_mm"]))

    def tre(
        self, fixed_points: LandmarksLike | None = None, moving_points: LandmarksLike | None = None
    ) -> Tre:
        """Measure the error at these landmarks, or at those given to `register`."""
        record = self.record
        given = (
            ("fixed", fixed_points, record.fixed_grid),
            ("moving", moving_points, record.moving_grid),
        )
        own, other = (
            None
            if points is None
            else as_landmarks(points, side, grid, record.settings.landmark_space)
            for side, points, grid in given
        )
        pairs = paired(own, other, "landmarks") or self.landmarks
        if pairs is None:
            raise InputError("This result has no landmarks; pass the fixed and the moving ones.")
        return Tre.of(pairs, map_points(self._in_3d, pairs.fixed_lps), self.guides)

    @property
    def evidence(self) -> Evidence | None:
        """The measures behind the verdict, computed on first use."""
        if callable(self._evidence):
            self._evidence = self._evidence()
        return self._evidence

    @property
    def focus(self) -> Focus | None:
        if isinstance(self._focus, Sequence):
            self._focus = Focus.of(self._focus, self.evidence)
        return self._focus

    @cached_property
    def verdict(self) -> Verdict:
        """`pass`, `review` or `fail`, with its reasons and what was not checked."""
        return self.judge()

    def judge(
        self,
        fixed_points: LandmarksLike | None = None,
        moving_points: LandmarksLike | None = None,
        *,
        focus: StructuresLike | None = None,
    ) -> Verdict:
        """Return the verdict with other landmarks, or within a structure of the fixed image."""
        record, tre = self.record, None
        if self.landmarks is not None or fixed_points is not None or moving_points is not None:
            tre = self.tre(fixed_points, moving_points)
        chosen = Focus.of(inside(focus, "focus", "fixed", record.fixed_grid), self.evidence)
        tolerances = Tolerances.of(record.settings, record.fixed_grid, record.moving_grid)
        return judge(self.evidence, tre, tolerances, chosen or self.focus)

    def report(self, path: PathLike, *, title: str = "", overwrite: bool = False) -> None:
        """Write the report as one HTML file. Only the title can name the patient."""
        with folders.staged_file(Path(path), overwrite, self._all_inputs()) as staging:
            self._write_report(staging, title)

    def _write_report(self, path: Path, title: str) -> None:
        from adagradreg.report.page import render

        images = None
        if self._fixed is not None and self._moving is not None:
            images = self._fixed, self._moving, self._in_3d
        tre = None if self.landmarks is None else self.tre()
        path.write_text(render(self.verdict, self.record, tre, images, title), encoding="utf-8")

    def save(
        self,
        folder: PathLike,
        *,
        overwrite: bool = False,
        also: Iterable[str] = (),
        title: str = "",
    ) -> None:
        """Write the result folder, whole or not at all.

        `also` names extra files: `inverse`, `field` or `jacobian`. `title` heads the report.
        """
        folder, extras = Path(folder), result_folder.checked_extras(also)
        folders.check_writable(folder, overwrite)
        written = result_folder.written_in(folder)
        with folders.staged(folder, overwrite, written, self._inputs) as staging:
            self.write_into(staging, extras, title)

    def write_into(self, staging: Path, extras: Iterable[str] = (), title: str = "") -> None:
        tre = None if self.landmarks is None else self.tre()
        stored = result_folder.Stored(
            self._in_3d, self.record, self.landmarks, self.guides, self.evidence, self.focus
        )
        # A loaded result's report has the pictures, which cannot be drawn without the images.
        kept = [name for name in (TRANSFORM, result_folder.WARPED) if self._loaded.get(name)]
        for name in kept if title else [*kept, result_folder.REPORT]:
            if self._folder and ownership.is_unchanged(self._folder, name, self._loaded):
                shutil.copyfile(self._folder / name, staging / name)
        if not (staging / result_folder.REPORT).exists():
            self._write_report(staging / result_folder.REPORT, title)
        for extra in extras:
            path = staging / EXTRAS[extra]
            if extra == "inverse":
                write_transform(self.inverse(), path)
            else:
                write_image(
                    self.displacement_field() if extra == "field" else self.jacobian_map(), path
                )
        result_folder.write(staging, stored, self.warped, tre, self.verdict)

    def __repr__(self) -> str:
        record = self.record
        tre = "" if self.landmarks is None else f", TRE {self.tre()}"
        what = f"{record.settings.stage}, {record.metric.name}, {record.seconds['total']:.1f} s"
        return f"<Result: {self.verdict.status}, {what}{tre}>"


def load(folder: PathLike) -> Result:
    """Open a result folder. Only carrying data through it, and its other maps, need torch."""
    stored = result_folder.read(Path(folder))
    return Result(
        stored.transform,
        stored.record,
        stored.pairs,
        guides=stored.guides,
        evidence=stored.evidence,
        focus=stored.focus,
        folder=Path(folder).absolute(),
    )
