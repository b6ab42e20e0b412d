"""Registering a sequence node, into sequences that play beside it."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from adagradreg.core import breathing
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array
from adagradreg.core.parcels import Voxels
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Verdict
from NonrigidAdaGradRegLib import (
    fingerprints,
    landmarks,
    plots,
    regions,
    tables,
    transforms,
    views,
    volumes,
)
from NonrigidAdaGradRegLib.job import Request, Steps
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.registration import Inputs, Outputs, check_engine, for_worker, obstacle
from NonrigidAdaGradRegLib.session import Session

DIRECTIONS = ("to-reference", "from-reference")
# Saved scenes hold these, in the table of phases.
_CONTENTS = "NonrigidAdaGradReg.Contents"
_MEASURED_ROLES = ("AdaGradRegReference", "AdaGradRegPhases")


@dataclass(frozen=True)
class SequenceOutcome:
    """What was not asked for, or has no input, is None."""

    browser: Any
    transforms: Any
    compensated: Any
    contours: Any
    itv: Any
    table: Any
    amplitudes: Any
    trajectories: Any
    tres: list[Tre | None]
    verdicts: list[Verdict]


def sequence_steps(
    session: Session,
    inputs: Inputs,
    outputs: Outputs,
    contour: Any,
    direction: str,
    settings: dict[str, Any],
) -> Steps[SequenceOutcome]:
    """The inputs' moving volume is a sequence of volumes, and its landmarks one of point lists."""
    if problem := obstacle(inputs, outputs, sequence_allowed=True):
        raise InputError(problem)
    if not isinstance(inputs.moving, slicer.vtkMRMLSequenceNode):
        raise InputError(_("The phases must be a sequence node."))
    if direction not in DIRECTIONS:
        raise InputError(_("direction must be to-reference or from-reference."))
    if contour is not None and not regions.is_region(contour):
        raise InputError(_("contour must be a label map, a segmentation or an ROI."))
    if not isinstance(inputs.moving_landmarks, slicer.vtkMRMLSequenceNode | None):
        raise InputError(_("The phases' landmarks must be a sequence of point lists."))
    inputs.sources.check()
    options = {"settings": for_worker(settings), "warp": outputs.volume}
    check_engine(session)

    def steps() -> Steps[SequenceOutcome]:
        session.worker.start()
        fixed, phases = (yield from volumes.Placed.of(inputs.fixed).read()), []
        for node in _items(inputs.moving):
            placed = replace(volumes.Placed.of(node), parent=_parent_of(inputs.moving))
            phases.append((yield from placed.read()))
        sources = yield from inputs.sources.read(fixed.grid, phases[0].grid, None)
        for name, region in [("contour", contour), ("focus", inputs.sources.focus)]:
            if region is not None:
                sources[name] = yield from regions.read(region, fixed.grid)
        contents = _fingerprints(inputs.fixed, inputs.moving)
        values = {"fixed": fixed, "phases": phases, "lists": _lists(inputs), "sources": sources}
        answer = yield Request("sequence", values | options)
        outcome = _add(session, inputs, outputs, direction, answer, values["lists"])
        for role, node in zip(_MEASURED_ROLES, (inputs.fixed, inputs.moving), strict=True):
            outcome.table.SetNodeReferenceID(role, node.GetID())
        outcome.table.SetAttribute(_CONTENTS, json.dumps(contents))
        session.live_tre.refresh()
        return outcome

    return steps()


def is_outdated(table: Any) -> bool:
    """Tell whether the volumes were edited since a table of verdicts was made."""
    text, nodes = table.GetAttribute(_CONTENTS), list(map(table.GetNodeReference, _MEASURED_ROLES))
    return bool(text and all(nodes)) and json.loads(text) != _fingerprints(*nodes)


def _fingerprints(reference: Any, phases: Any) -> list[list[float]]:
    # A proxy shows another phase as its sequence plays.
    is_proxy = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(reference)
    return list(map(fingerprints.of_volume, [*_items(phases), *([] if is_proxy else [reference])]))


def load_folder(folder: str | os.PathLike[str]) -> Any:
    """Return the transforms that `adagradreg sequence` wrote, as a sequence with a browser."""
    try:
        phases = json.loads(Path(folder, "sequence.json").read_bytes())["phases"]
    except (OSError, ValueError, KeyError):
        raise InputError(_("That is no folder of a registered sequence; check the path.")) from None
    nodes = [slicer.vtkMRMLTransformNode() for _phase in phases]
    for node, phase in zip(nodes, phases, strict=True):
        storage = slicer.vtkMRMLTransformStorageNode()
        storage.SetFileName(str(Path(folder, phase["folder"], "transform.h5")))
        if not (os.path.isfile(storage.GetFileName()) and storage.ReadData(node)):
            raise InputError(_("The sequence's folder is damaged; restore it or register again."))
    like = slicer.vtkMRMLSequenceNode()
    like.SetIndexName("phase")
    like.SetIndexUnit("")
    like.SetIndexType(like.TextIndex)
    sequence = _add_sequence(_("Transforms"), like, [phase["name"] for phase in phases], nodes)
    _browser_for(sequence)
    return sequence


def _items(sequence: Any) -> list[Any]:
    return [sequence.GetNthDataNode(n) for n in range(sequence.GetNumberOfDataNodes())]


def _parent_of(sequence: Any) -> Any:
    """The views show a sequence through its proxy node."""
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)
    proxy = browser.GetProxyNode(sequence) if browser else None
    return proxy.GetParentTransformNode() if proxy else None


def _lists(inputs: Inputs) -> dict[str, Any]:
    lists: dict[str, Any] = {"reference_landmarks": None}
    if inputs.fixed_landmarks is not None:
        lists["reference_landmarks"] = landmarks.read(inputs.fixed_landmarks)
    if (sequence := inputs.moving_landmarks) is not None:
        to_world, lists["landmarks"] = transforms.between(_parent_of(sequence), None), []
        for number in range(inputs.moving.GetNumberOfDataNodes()):
            node = sequence.GetDataNodeAtValue(inputs.moving.GetNthIndexValue(number), True)
            found = landmarks.read(node) if node else None
            if found is not None:
                seen_ras = transforms.map_points(to_world, found.points_lps * LPS_RAS_SIGNS)
                found = replace(found, points_lps=seen_ras * LPS_RAS_SIGNS)
            lists["landmarks"].append(found)
    return lists


def _add(
    session: Session,
    inputs: Inputs,
    outputs: Outputs,
    direction: str,
    answer: dict[str, Any],
    lists: Any,
) -> SequenceOutcome:
    source, phases = inputs.moving, answer["phases"]
    names, browser = [source.GetNthIndexValue(n) for n in range(len(phases))], _browser_for(source)

    def add(what: str, nodes: Iterable[Any]) -> Any:
        sequence = _add_sequence(f"{source.GetName()} {what}", source, names, nodes)
        browser.AddSynchronizedSequenceNode(sequence)
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
        return sequence

    found = compensated = contours = itv = amplitudes = trajectories = None
    if outputs.transform:
        nodes = [
            transforms.make_transform(phase["motion"], always_general=True) for phase in phases
        ]
        for node in nodes if direction == DIRECTIONS[1] else ():
            node.Inverse()
            node.GetTransformFromParent().Update()
        found = add(_("transforms"), nodes)
    if outputs.volume:
        compensated = add(_("compensated"), (_volume(phase["warped"]) for phase in phases))
        volumes.copy_look(browser.GetProxyNode(source), browser.GetProxyNode(compensated))
    if structures := answer["structures"]:
        contours = add(
            _("contours"), (regions.segmentation(v, structures) for v in answer["contours"])
        )
        itv = regions.segmentation(
            answer["itv"], [_("ITV of {name}").format(name=n) for n in structures]
        )
        itv.SetName(slicer.mrmlScene.GenerateUniqueName(_("ITV")))
        slicer.mrmlScene.AddNode(itv).CreateDefaultDisplayNodes()
    statuses = [verdict.status for verdict in answer["verdicts"]]
    reasons = [" ".join(r.text for r in verdict.findings()) for verdict in answer["verdicts"]]
    columns = [names, statuses, *breathing.phase_figures(answer["tres"]).T, reasons]
    table = tables.add_table(_("TRE per phase"), (*breathing.PHASE_COLUMNS, "reasons"), columns)
    if (points := lists["reference_landmarks"]) is not None:
        amplitudes, trajectories = _add_motion(
            list(points.names), names, answer["trajectories_lps"]
        )
    if outputs.show:
        with session.parameters.batch():
            for role in (Role.JUDGED_TRANSFORM, Role.RESULT_TRANSFORM, Role.WARPED_VOLUME):
                session.parameters.set_node(role, None)
            session.parameters.set_node(Role.PHASE_TABLE, table)
            session.parameters.set("ResultSummary", "")
        views.show_volumes(inputs.fixed, browser.GetProxyNode(compensated or source))
        if any(answer["tres"]):
            plots.show_phase_plot(session.parameters)
    figures = answer["tres"], answer["verdicts"]
    return SequenceOutcome(
        browser, found, compensated, contours, itv, table, amplitudes, trajectories, *figures
    )


def _add_motion(labels: list[str], phases: list[str], trajectories_lps: Array) -> tuple[Any, Any]:
    spans = breathing.amplitudes_mm(trajectories_lps).T
    headers = (tables.NAME, "Amplitude (mm)", *tables.COMPONENTS)
    amplitudes = tables.add_table(_("Amplitudes"), headers, [labels, *spans])
    places_ras = (trajectories_lps * LPS_RAS_SIGNS).reshape(-1, 3).T
    columns = [np.repeat(labels, len(phases)).tolist(), phases * len(labels), *places_ras]
    headers = (tables.NAME, "Phase", *tables.COMPONENTS)
    return amplitudes, tables.add_table(_("Trajectories"), headers, columns)


def _volume(voxels: Voxels) -> Any:
    node = (
        slicer.vtkMRMLVectorVolumeNode()
        if voxels.array.ndim > 3
        else slicer.vtkMRMLScalarVolumeNode()
    )
    volumes.fill(node, voxels)
    return node


def _add_sequence(name: str, like: Any, values: list[str], nodes: Iterable[Any]) -> Any:
    scene = slicer.mrmlScene
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", scene.GenerateUniqueName(name))
    sequence.SetIndexName(like.GetIndexName())
    sequence.SetIndexUnit(like.GetIndexUnit())
    sequence.SetIndexType(like.GetIndexType())
    for value, node in zip(values, nodes, strict=True):
        sequence.SetDataNodeAtValue(node, value)
    return sequence


def _browser_for(sequence: Any) -> Any:
    logic = slicer.modules.sequences.logic()
    browser = logic.GetFirstBrowserNodeForSequenceNode(sequence)
    if browser is None:
        browser = slicer.mrmlScene.AddNewNodeByClass(
            "vtkMRMLSequenceBrowserNode", sequence.GetName()
        )
        browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    logic.UpdateProxyNodesFromSequences(browser)
    return browser
