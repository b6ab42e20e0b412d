"""The targets of sequences and cohorts."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import SimpleITK as sitk

import adagradreg
from adagradreg.studies.phantom import make_phantom
from cases import SETS
from features import seconds
from md_tables import Figure

_CASES, _SINGLE_RUNS = 200, 20


def figures() -> Iterator[Figure]:
    cases = list(SETS["popi"]())
    phases = [cases[0].fixed, *(case.moving for case in cases)]
    apart_s = seconds(lambda: [adagradreg.register(c.fixed, c.moving) for c in cases], 3)
    together_s = seconds(lambda: adagradreg.sequence(phases), 3)
    yield Figure("POPI as a sequence, over nine separate runs", together_s / apart_s, 0.7)
    apart = np.mean([c.score(adagradreg.register(c.fixed, c.moving).transform) for c in cases])
    results = adagradreg.sequence(phases).results[1:]
    together = np.mean([c.score(r.transform) for c, r in zip(cases, results, strict=True)])
    yield Figure("its TRE, mm", together, round(apart, 3))
    with tempfile.TemporaryDirectory() as folder:
        yield from _cohort(Path(folder))


def _cohort(folder: Path) -> Iterator[Figure]:
    phantom, paths = make_phantom(voxel_mm=5), [folder / "fixed.nrrd", folder / "moving.nrrd"]
    for image, path in zip((phantom.fixed, phantom.moving), paths, strict=True):
        sitk.WriteImage(image, path)
    rows = "".join(f"{number},fixed.nrrd,moving.nrrd\n" for number in range(_CASES))
    (folder / "cases.csv").write_text(f"id,fixed,moving\n{rows}")
    single_s = seconds(
        lambda: adagradreg.register(*paths).save(folder / "one", overwrite=True), _SINGLE_RUNS
    )
    memory = []

    def note(_progress: object) -> None:
        own = psutil.Process()
        memory.append(sum(process.memory_info().rss for process in [own, *own.children()]))

    total_s = seconds(lambda: adagradreg.batch(folder / "cases.csv", folder / "all", progress=note))
    yield Figure(
        f"{_CASES} cases, over as many warm single runs", total_s / (_CASES * single_s), 1.15
    )
    yield Figure(
        "memory in the last tenth, over that in the second",
        max(memory[-20:]) / max(memory[20:40]),
        1.05,
    )
