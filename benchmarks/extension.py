"""The extension's targets, through the real panel, logic and worker. Needs what its tests need."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from cases import centre_of, enlarged, landmark_case
from features import seconds, sizes

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))

from slicer_app import missing

__all__ = ["figures", "missing"]

Figure = tuple[str, float, float | None]
"""What was measured, in seconds, and its target."""


def figures(feature_times: dict[str, dict[str, float]]) -> Iterator[Figure]:
    """Also fills in each feature's time through the logic, by the size of input."""
    from slicer_app import application  # isort: skip - It completes `slicer`.

    from slicer_app import nodes
    from slicer_app.views import FourUp

    views = FourUp()
    start = time.perf_counter()
    entry = application.load_module()
    yield "loading the module at Slicer's start", time.perf_counter() - start, None
    case = landmark_case("lung-4")
    inputs = nodes.add_case(case)
    start = time.perf_counter()
    widget = application.open_panel(entry)
    yield "opening the panel", time.perf_counter() - start, None
    panel, ui, worker = widget.panel, widget.panel.ui, widget.logic.session.worker

    def click(chosen: Any) -> tuple[float, float, float]:
        """Return the seconds to a drawn result, the engine's own, and the longest freeze."""
        nodes.choose(ui, chosen)
        application.run_events()
        views.picture()
        began = time.perf_counter()
        ui.registerButton.click()
        frozen, job = time.perf_counter() - began, panel.job
        frozen = max(frozen, application.run_events(lambda: panel.job is None, timeout_s=600))
        views.picture()
        return time.perf_counter() - began, job.wait().record.seconds["total"], frozen

    cold, _, cold_frozen = click(inputs)
    yield "first click, straight after opening the panel", cold, None
    totals, engines, freezes = zip(*(click(inputs) for _ in range(5)), strict=True)
    yield "click to drawn result, lung pair", statistics.median(totals), None
    extras = [total - engine for total, engine in zip(totals, engines, strict=True)]
    yield "of which beyond the engine's time", statistics.median(extras), 0.5
    yield "longest turn of the event loop", max(cold_frozen, *freezes), 0.2

    updates = []
    for step in range(20):
        start = time.perf_counter()
        x, y, z = inputs[3].GetNthControlPointPosition(step)
        inputs[3].SetNthControlPointPosition(step, x + 3, y, z)
        application.run_events()
        updates.append(time.perf_counter() - start)
    yield "TRE update, 300 landmarks", statistics.median(updates), 0.05

    ui.registerButton.click()
    application.run_events(lambda: "Level" in ui.progressBar.format)
    start = time.perf_counter()
    ui.cancelButton.click()
    application.run_events(lambda: ui.registerButton.enabled)
    yield "Cancel", time.perf_counter() - start, 1

    large = nodes.add_case(enlarged(case))
    total, _, frozen = click(large)
    yield "click to drawn result, 512 x 512 x 160", total, None
    yield "its longest turn of the event loop", frozen, 0.2

    bent = widget.logic.register(*inputs[:2], quality="fast", createVolume=False).transform
    tilted = nodes.add_transform(sitk.Euler3DTransform(centre_of(case.fixed), 0.1, 0, 0))
    bent.SetAndObserveTransformNodeID(tilted.GetID())
    inputs[1].SetAndObserveTransformNodeID(bent.GetID())
    total, _, frozen = click(inputs)
    yield "lung pair under a non-linear parent", total, None
    yield "its longest turn of the event loop", frozen, 0.2
    inputs[1].SetAndObserveTransformNodeID(None)

    feature_times.update(_all_feature_times(widget.logic))
    inputs = nodes.add_case(case)
    worker.stop()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        yield "first click after installing, which compiles", click(inputs)[0], None
        worker.stop()
        del os.environ["NUMBA_CACHE_DIR"]
        Path(folder, "numba.py").write_text("raise ImportError")
        os.environ["PYTHONPATH"] = folder
        click(inputs)
        yield "click to drawn result, lung pair, without numba", click(inputs)[0], None
        widget.cleanup()
        del os.environ["PYTHONPATH"]


def _all_feature_times(logic: Any) -> dict[str, dict[str, float]]:
    import slicer

    columns = {}
    for name, case in sizes().items():
        slicer.mrmlScene.Clear()
        with tempfile.TemporaryDirectory() as folder:
            columns[name] = dict(_feature_times(logic, case, Path(folder)))
    slicer.mrmlScene.Clear()
    return columns


def _feature_times(logic: Any, case: Any, folder: Path) -> Iterator[tuple[str, float]]:
    import slicer

    from slicer_app import nodes

    pair = nodes.add_case(case)[:2]
    transform, phases = (
        logic.register(*pair).transform,
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode"),
    )
    for number, node in enumerate(pair):
        phases.SetDataNodeAtValue(node, str(number))
    for name, work in {
        "register, warp and verdict": lambda: logic.register(*pair),
        "warp": lambda: logic.apply(transform, pair[1]),
        "inverse": lambda: logic.export(transform, "inverse", folder / "inverse.h5"),
        "check": lambda: logic.check(*pair, transform),
        "report": lambda: logic.export(transform, "report", folder / "report.html"),
        "compare two": lambda: logic.compare(*pair, optimizers=["adagrad", "adam"]),
        "sequence of two": lambda: logic.registerSequence(pair[0], phases),
    }.items():
        yield f"Slicer: {name}", seconds(work)
