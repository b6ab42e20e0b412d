"""The outcome of a sequence: its phases' results, and what is followed through them."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.api.result import Result
from adagradreg.core import breathing
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.structures import Structure
from adagradreg.core.tre import Tre
from adagradreg.files import folders, ownership, result_folder
from adagradreg.files.images import write_image
from adagradreg.files.ownership import Written
from adagradreg.files.phases import write_sequence
from adagradreg.files.structures import as_segmentation, image_of
from adagradreg.files.table import write_csv

FORMAT_VERSION = 2
RECORD, COMPENSATED, CONTOUR, ITV = (
    "sequence.json",
    "compensated.seq.nrrd",
    "contour.seg.nrrd",
    "itv.seg.nrrd",
)
PHASES, PLOT, TRAJECTORIES, AMPLITUDES = (
    "phases.csv",
    "phases.png",
    "trajectories.csv",
    "amplitudes.csv",
)
_MARGIN_VOXELS, _POINTS = 4, 20_000
ALWAYS = (RECORD, PHASES)


def written_in(folder: Path) -> Written:
    """Return the files of the sequence that is there, if any."""
    document = ownership.read_record(folder / RECORD, "format_version", "reference", "phases")
    if "files" in document:
        return ownership.listed_by(RECORD, document["files"])
    if not document:
        return {}
    # Format 1 has no list, and nothing in it tells of a contour.
    phases = {
        p["folder"]: result_folder.written_in(folder / p["folder"]) for p in document["phases"]
    }
    names = [f"{phase}/{name}" for phase, written in phases.items() for name in written]
    has_points = any(result_folder.TRE in written for written in phases.values())
    names += [PHASES, COMPENSATED, *[PLOT, TRAJECTORIES, AMPLITUDES] * has_points]
    return ownership.listed_by(RECORD, names)


@dataclass(frozen=True)
class SequenceResult:
    names: list[str]
    results: list[Result]
    """One a phase, with the reference as the fixed image."""
    reference: int | None
    """Its place among the phases, if it is one of them."""
    points: Landmarks | None
    structures: tuple[Structure, ...]
    inputs: tuple[Path, ...] = ()

    @property
    def status(self) -> str:
        """The worst of the phases' verdicts."""
        return breathing.worst_status([result.verdict for result in self.results])

    def tres(self) -> list[Tre | None]:
        return [None if result.landmarks is None else result.tre() for result in self.results]

    @cached_property
    def trajectories_lps(self) -> Array:
        """Where each of the reference's landmarks is in each phase: (landmarks, phases, 3)."""
        points_lps = np.empty((0, 3)) if self.points is None else self.points.points_lps
        return np.stack([result.carrier.points(points_lps, "moving") for result in self.results], 1)

    @property
    def amplitudes_mm(self) -> Array:
        """For each landmark: its widest span, then its range along L, P and S."""
        return breathing.amplitudes_mm(self.trajectories_lps)

    def contour(self, phase: int) -> sitk.Image:
        """Return the contour on a phase's grid, with a layer for each structure."""
        grid = self.results[phase].record.moving_grid
        return self._segmentation([phase], grid)

    def itv(self) -> sitk.Image:
        """Return each structure's union over all phases, on the first phase's grid."""
        return self._segmentation(range(len(self.names)), self.results[0].record.moving_grid)

    def _segmentation(self, phases: Iterable[int], grid: Grid) -> sitk.Image:
        if not self.structures:
            raise InputError("This sequence has no contour; give one to `sequence`.")
        layers = np.zeros((*grid.size[::-1], len(self.structures)), bool)
        for carrier in (self.results[phase].carrier for phase in phases):
            for number, structure in enumerate(self.structures):
                corners = structure.grid.corners_lps()
                there = carrier.points(
                    np.vstack([structure.points_lps(_POINTS), corners]), "moving"
                )
                if cut := grid.cut_around(there, _MARGIN_VOXELS):
                    found = carrier.resample(
                        image_of(structure), "moving", grid.part(cut), "labels"
                    ).thing
                    layers[..., number][cut] |= sitk.GetArrayViewFromImage(found).view(bool)
        return as_segmentation(layers, [structure.name for structure in self.structures], grid)

    def __str__(self) -> str:
        lines = [f"{'phase':10}{'verdict':9}{'TRE before':>12}{'after':>8}"]
        for name, result, tre in zip(self.names, self.results, self.tres(), strict=True):
            errors = f"{tre.before.mean:12.2f}{tre.after.mean:8.2f}" if tre else ""
            lines.append(f"{name:10}{result.verdict.status:9}{errors}".rstrip())
        return "\n".join(lines)

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        also: Iterable[str] = (),
        title: str = "",
    ) -> None:
        """Write a result folder for each phase, and the sequence's own files; all or none."""
        folder, extras = Path(folder), result_folder.checked_extras(also)
        folders.check_writable(folder, overwrite)
        with folders.staged(folder, overwrite, written_in(folder), self.inputs) as staging:
            listing = []
            for index, (name, result) in enumerate(zip(self.names, self.results, strict=True)):
                own = staging / f"phase-{index:02}"
                own.mkdir()
                result.write_into(own, extras, f"{title}, phase {name}".removeprefix(", "))
                if self.structures:
                    write_image(self.contour(index), own / CONTOUR, compress=True)
                listing.append({"name": name, "folder": own.name, "verdict": result.verdict.status})
            self._write_volumes(staging)
            self._write_tables(staging)
            document = {
                "format_version": FORMAT_VERSION,
                "reference": self.reference,
                "phases": listing,
                "files": ownership.digests_in(staging),
            }
            (staging / RECORD).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")

    def _write_volumes(self, folder: Path) -> None:
        warped = [sitk.GetArrayViewFromImage(result.warped) for result in self.results]
        # Pictures in colour are in the phases' folders only.
        if self.results[0].warped.GetNumberOfComponentsPerPixel() == 1:
            grid, kind = (
                self.results[0].record.fixed_grid,
                np.result_type(*{w.dtype for w in warped}),
            )
            write_sequence(folder / COMPENSATED, grid, self.names, warped, kind)
        if self.structures:
            write_image(self.itv(), folder / ITV, compress=True)

    def _write_tables(self, folder: Path) -> None:
        figures = breathing.phase_figures(self.tres())
        rows = zip(self.names, self.results, figures.tolist(), strict=True)
        write_csv(
            folder / PHASES,
            breathing.PHASE_COLUMNS,
            ([n, r.verdict.status, *f] for n, r, f in rows),
        )
        if self.points is None:
            return

        from adagradreg.report.sequence import draw_phases

        labels = [name or f"L{number}" for number, name in enumerate(self.points.names, 1)]
        places = (
            [label, phase, *place]
            for label, track in zip(labels, self.trajectories_lps.tolist(), strict=True)
            for phase, place in zip(self.names, track, strict=True)
        )
        write_csv(folder / TRAJECTORIES, ["name", "phase", "l", "p", "s"], places)
        spans = (
            [label, *row] for label, row in zip(labels, self.amplitudes_mm.tolist(), strict=True)
        )
        write_csv(folder / AMPLITUDES, ["name", "amplitude_mm", "l_mm", "p_mm", "s_mm"], spans)
        shifts_lps = np.nan_to_num(self.trajectories_lps - self.points.points_lps[:, None])
        draw_phases(folder / PLOT, self.names, figures, shifts_lps)
