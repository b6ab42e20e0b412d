"""Keeps the TRE, its overlay and the verdict in step with the landmarks and the transform."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import qt
import slicer
import vtk

from adagradreg.core.errors import InputError
from adagradreg.core.pair_memory import PairMemory
from adagradreg.core.settings import Settings
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import REVIEW, Focus, Reason, Verdict
from NonrigidAdaGradRegLib import findings, landmarks, overlay, regions, tables
from NonrigidAdaGradRegLib.parameters import Parameters, Role

_POINT_EVENTS = ("PointAddedEvent", "PointRemovedEvent", "PointModifiedEvent")
_REGION_EVENTS = ("TransformModifiedEvent", "ImageDataModifiedEvent", "PointModifiedEvent")
_SEGMENTATIONS = ("fixed_segmentation", "moving_segmentation")
_TOLERANCES = ("tolerance", "dice_tolerance", "volume_tolerance")


class LiveTre(slicer.util.VTKObservationMixin):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        self.assessment: landmarks.Assessment | None = None
        self.findings: findings.Findings | None = None
        self.verdict: Verdict | None = None
        self._focus: tuple[findings.Findings, Focus | None] | None = None
        self.listeners: list[Callable[[], None]] = []
        self._parameters = parameters
        self._selected_id: str | None = None
        self._watched: list[Any] = []
        # Loading a list fires an event for each point; the timer makes one update of them.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)
        parameters.listeners.append(self._watch)
        self._watch()

    @property
    def selected(self) -> int | None:
        """The index of the selected pair. It follows the landmark, whatever else is deleted."""
        ids = self.assessment.fixed_ids if self.assessment else []
        return ids.index(self._selected_id) if self._selected_id in ids else None

    def select(self, index: int) -> None:
        if self.assessment is not None:
            self._selected_id = self.assessment.fixed_ids[index]
            self.refresh()

    def _nodes(self) -> list[Any]:
        lists = [self._parameters.node(r) for r in (Role.FIXED_LANDMARKS, Role.MOVING_LANDMARKS)]
        return [*lists, self._parameters.judged_transform()]

    def _volumes(self) -> list[Any]:
        return [self._parameters.node(role) for role in (Role.FIXED_VOLUME, Role.MOVING_VOLUME)]

    def _tolerances(self) -> dict[str, float]:
        settings = self._parameters.settings()
        return {name: settings[name] for name in _TOLERANCES}

    def _watch(self) -> None:
        parameters, nodes = self._parameters, self._nodes() + self._volumes()
        looks = [parameters.get("ShowErrors"), parameters.get("ShowBefore")]
        measured = findings.regions_of(nodes[2]).values() if nodes[2] else ()
        edited = {*filter(None, self._volumes()), *map(regions.node_of, measured)}
        watched = [*nodes, edited, *looks, parameters.region(Role.FOCUS), self._tolerances()]
        if watched == self._watched:
            return
        if watched[:2] != self._watched[:2]:
            self._selected_id = None
        self._watched = watched
        self.removeObservers()
        for node in set(filter(None, nodes)):
            self._observe(node, ("TransformModifiedEvent", *_POINT_EVENTS), self._schedule)
        for node in edited:
            self._observe_contents(node, self._schedule)
        if focus := parameters.node(Role.FOCUS):
            self._observe_contents(focus, self._refocus)
        self._refocus()

    def _observe_contents(self, node: Any, observer: Callable[..., None]) -> None:
        self._observe(node, _REGION_EVENTS, observer)
        for event in (vtk.vtkCommand.ModifiedEvent, *regions.SEGMENT_EVENTS):
            self.addObserver(node, event, observer)

    def _observe(self, node: Any, names: tuple[str, ...], observer: Callable[..., None]) -> None:
        for name in names:
            if hasattr(node, name) and not self.hasObserver(node, getattr(node, name), observer):
                self.addObserver(node, getattr(node, name), observer)

    def _refocus(self, *_event: object) -> None:
        self._focus = None
        self._schedule()

    def _schedule(self, *_event: object) -> None:
        self._timer.start(0)

    def refresh(self) -> None:
        self._timer.stop()
        if slicer.mrmlScene.IsBatchProcessing():
            self._timer.start(50)
            return
        parameters = self._parameters
        if (hidden := parameters.hidden_result()) and _lost_its_file(hidden):
            slicer.mrmlScene.RemoveNode(hidden)
        fixed, moving, transform = self._nodes()
        self.assessment = None
        with parameters.batch():
            if fixed and moving and fixed is not moving:
                self.assessment = self._assess(fixed, moving, transform)
            tre = self.assessment.tre if self.assessment else None
            tables.update_tre_table(parameters, tre)
            overlay.draw(parameters, tre if parameters.get("ShowErrors") else None, self.selected)
        if transform:
            chosen = {name: parameters.region(Role[name.upper()]) for name in _SEGMENTATIONS}
            findings.migrate(transform, {name: r for name, r in chosen.items() if r is not None})
            # A check may have measured other regions.
            self._watch()
        self.findings = findings.load(transform, *self._volumes()) if transform else None
        try:
            self.verdict = self._judge(tre) if transform else None
        except InputError as error:
            self.verdict = Verdict(REVIEW, (Reason(REVIEW, str(error)),), ("the images",))
        for listener in list(self.listeners):
            listener()

    def _judge(self, tre: Tre | None) -> Verdict:
        found, settings = self.findings, Settings(**self._tolerances())  # type: ignore[arg-type]
        if found is None:
            return findings.judge_unchecked(tre, settings, self._volumes())
        if self._focus is None or self._focus[0] is not found:
            self._focus = found, regions.focus(self._parameters.region(Role.FOCUS), found.evidence)
        return found.judge(tre, settings, self._focus[1])

    def memory_for(self, fixed: Any, moving: Any) -> PairMemory:
        paired = [self._parameters.node(role) for role in (Role.PAIRED_FIXED, Role.PAIRED_MOVING)]
        return (
            PairMemory(**self._parameters.get("PairMemory"))
            if paired == [fixed, moving]
            else PairMemory()
        )

    def _assess(self, fixed: Any, moving: Any, transform: Any) -> landmarks.Assessment:
        memory = self.memory_for(fixed, moving)
        assessment = landmarks.assess(fixed, moving, transform, memory)
        self._parameters.set("PairMemory", asdict(memory))
        self._parameters.set_node(Role.PAIRED_FIXED, fixed)
        self._parameters.set_node(Role.PAIRED_MOVING, moving)
        return assessment


def _lost_its_file(transform: Any) -> bool:
    """In Slicer 5.10, a scene saved as separate files brings a hidden node back as the identity."""
    identity = transform.IsLinear() and transform.GetMatrixTransformToParent(
        matrix := vtk.vtkMatrix4x4()
    )
    return bool(identity and matrix.IsIdentity() and not transform.GetStorageNode())
