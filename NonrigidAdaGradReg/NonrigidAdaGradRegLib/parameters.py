"""The user's choices and the latest result, kept in the parameter node and saved with the scene."""

import json
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from typing import Any

import slicer
import vtk

from adagradreg.core import presets
from adagradreg.core.settings import DEFAULTS, SPECS


class Role(StrEnum):
    """The names of node references. Saved scenes hold them, so they never change."""

    FIXED_VOLUME = "FixedVolume"
    MOVING_VOLUME = "MovingVolume"
    FIXED_LANDMARKS = "FixedLandmarks"
    MOVING_LANDMARKS = "MovingLandmarks"
    PAIRED_FIXED = "PairedFixedLandmarks"
    PAIRED_MOVING = "PairedMovingLandmarks"
    JUDGED_TRANSFORM = "JudgedTransform"
    RESULT_FIXED = "ResultFixedVolume"
    RESULT_MOVING = "ResultMovingVolume"
    RESULT_TRANSFORM = "ResultTransform"
    WARPED_VOLUME = "WarpedVolume"
    TRE_TABLE = "TreTable"
    TRE_CHART = "TreChart"
    CONVERGENCE_TABLE = "ConvergenceTable"
    CONVERGENCE_CHART = "ConvergenceChart"
    COMPARISON_CHART = "ComparisonChart"
    COMPARISON_PLOT_TABLE = "ComparisonPlotTable"
    ERROR_POINTS = "ErrorPoints"
    ERROR_LINES = "ErrorLines"
    ERROR_LABELS = "ErrorLabels"
    ERROR_COLOURS = "ErrorColours"
    LINE_COLOURS = "LineColours"
    MUTED_FIXED_DISPLAY = "MutedFixedDisplay"
    MUTED_MOVING_DISPLAY = "MutedMovingDisplay"
    FIXED_SEGMENTATION = "FixedSegmentation"
    MOVING_SEGMENTATION = "MovingSegmentation"
    FOCUS = "Focus"
    FIXED_MASK = "FixedMask"
    MOVING_MASK = "MovingMask"
    INITIAL = "InitialTransform"
    FIXED_GUIDES = "FixedGuides"
    MOVING_GUIDES = "MovingGuides"
    RIGID = "RigidStructure"
    MAP_VOLUME = "MapVolume"
    DOUBT_COLOURS = "DoubtColours"
    JACOBIAN_COLOURS = "JacobianColours"
    CARRIED = "NodeToCarry"
    CARRY_GRID = "CarryGrid"
    PHASE_LANDMARKS = "PhaseLandmarks"
    CONTOUR = "Contour"
    PHASE_TABLE = "PhaseTable"
    PHASE_CHART = "PhaseChart"


# Other values, stored as JSON, with what they are until set.
_VALUES: dict[str, Any] = {
    "Preset": {},
    "Overrides": {},
    "CreateTransform": True,
    "CreateVolume": True,
    "ShowErrors": True,
    "ShowBefore": False,
    "MutedLooks": {},
    "PairMemory": {},
    "ResultSummary": "",
    "ChosenParts": {},
    "FromReference": False,
}


class Parameters(slicer.util.VTKObservationMixin):
    def __init__(self, get_node: Callable[[], Any]) -> None:
        super().__init__()
        self._get_node = get_node
        self.listeners: list[Callable[[], None]] = []
        scene = slicer.mrmlScene
        for event in (scene.EndCloseEvent, scene.EndImportEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self._attach)
        self._attach()

    def _attach(self, *_: object) -> None:
        self.removeObservers(self._changed)
        self._node = node = self._get_node()
        for event in (vtk.vtkCommand.ModifiedEvent, node.ReferenceRemovedEvent):
            self.addObserver(node, event, self._changed)
        self._changed()

    def _changed(self, *_: object) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            for listener in list(self.listeners):
                listener()

    def batch(self) -> Any:
        """Return a context in which many changes count as one."""
        return slicer.util.NodeModify(self._node)

    def node(self, role: Role) -> Any:
        node = self._node.GetNodeReference(role.value)
        return node if node and node.GetScene() else None

    def hidden_result(self) -> Any:
        """Return the latest transform if the user left that output out: no selector lists it."""
        node = self.node(Role.RESULT_TRANSFORM)
        return node if node and node.GetHideFromEditors() else None

    def judged_transform(self) -> Any:
        return self.node(Role.JUDGED_TRANSFORM) or self.hidden_result()

    def part(self, role: Role) -> str | None:
        """Return the segment or the label that is chosen in a role's node; None for all."""
        node, (node_id, part) = self.node(role), self.get("ChosenParts").get(role, ("", None))
        return part if node and node.GetID() == node_id else None

    def set_part(self, role: Role, part: str | None) -> None:
        self.set("ChosenParts", self.get("ChosenParts") | {role: (self.node(role).GetID(), part)})

    def region(self, role: Role) -> Any:
        node, part = self.node(role), self.part(role)
        return node if part is None else (node, part)

    def set_node(self, role: Role, node: Any) -> None:
        self._node.SetNodeReferenceID(role.value, node.GetID() if node else None)

    def add_node(self, role: Role, class_name: str, name: str) -> Any:
        scene = slicer.mrmlScene
        node = scene.AddNewNodeByClass(class_name, scene.GenerateUniqueName(name))
        self.set_node(role, node)
        return node

    def get(self, name: str) -> Any:
        text = self._node.GetParameter(name)
        return json.loads(text) if text else _VALUES[name]

    def set(self, name: str, value: Any) -> None:
        self._node.SetParameter(name, json.dumps(value))

    def settings(self) -> dict[str, Any]:
        """Return every setting. The scene holds a preset's values, and so outlives its file."""
        chosen = DEFAULTS | self.get("Preset") | self.get("Overrides")
        return {name: chosen[name] for name in SPECS}

    def engine_settings(self) -> dict[str, Any]:
        settings = self.settings()
        if settings["preset"] not in presets.BUNDLED:
            del settings["preset"]
        return settings

    def set_setting(self, name: str, value: Any) -> None:
        self.set("Overrides", self.get("Overrides") | {name: value})

    def choose_preset(self, preset: str) -> None:
        """Take on what the preset changes, and keep the user's other choices."""
        old, new = DEFAULTS | self.get("Preset"), asdict(presets.resolve(preset=preset))
        with self.batch():
            self.set(
                "Overrides",
                {
                    k: v
                    for k, v in self.get("Overrides").items()
                    if json.dumps(old[k]) == json.dumps(new[k])
                },
            )
            self.set("Preset", new)
