"""Adding a pair of landmarks or guides with two clicks."""

import re
from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from adagradreg.core.landmarks import match
from NonrigidAdaGradRegLib import landmarks, views
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.session import Session
from NonrigidAdaGradRegLib.volumes import problem_with

_VOLUMES = (Role.FIXED_VOLUME, Role.MOVING_VOLUME)


class _PairEditor(slicer.util.VTKObservationMixin):
    _roles: tuple[Role, Role]
    _letter: str

    def __init__(self, button: Any, prompt: Any, names: list[str], session: Session) -> None:
        super().__init__()
        self._label, self._names = prompt, names
        self._parameters, self._live = session.parameters, session.live_tre
        self._points: list[tuple[Any, str]] = []
        """The list and the ID of the two points being placed."""
        self._on_second = False
        self._restore_views: Callable[[], None] = lambda: None
        self._prompt("")
        button.connect("clicked()", self._add)

    def _pairing(self, lists: list[Any]) -> str:
        rule, matched = match(*(landmarks.read(node).names for node in lists))
        return rule if matched else "name"

    def _add(self) -> None:
        self.stop()
        lists = [self._parameters.node(role) for role in self._roles]
        for side, name in enumerate(self._names):
            if lists[side] is None or (side and lists[1] is lists[0]):
                lists[side] = landmarks.add_list(name)
                if not problem_with(volume := self._parameters.node(_VOLUMES[side])):
                    # Or a click on a volume that is under the result would be taken as unmoved.
                    lists[side].SetAndObserveTransformNodeID(volume.GetTransformNodeID())
                self._parameters.set_node(self._roles[side], lists[side])
        labels = " ".join(label for node in lists for label in landmarks.read(node).names)
        number = 1 + max(map(int, re.findall(r"\d{1,9}", labels)), default=0)
        by_name = self._pairing(lists) == "name"
        for node, letter in zip(lists, "FM", strict=True):
            label = f"{self._letter}{number}" if by_name else f"{letter}-{number}"
            row = node.AddControlPoint([0, 0, 0], label)
            node.UnsetNthControlPointPosition(row)
            self._points.append((node, node.GetNthControlPointID(row)))
        self._restore_views = views.remember_layers()
        self._place(0)

    def _place(self, side: int) -> None:
        node, point_id = self._points[side]
        if not problem_with(volume := self._parameters.node(_VOLUMES[side])):
            views.show_volumes(volume)
        node.SetControlPointPlacementStartIndex(node.GetControlPointIndexByID(point_id))
        logic = slicer.app.applicationLogic()
        logic.GetSelectionNode().SetReferenceActivePlaceNodeClassName(node.GetClassName())
        logic.GetSelectionNode().SetActivePlaceNodeID(node.GetID())
        interaction = logic.GetInteractionNode()
        interaction.SwitchToSinglePlaceMode()
        self.addObserver(interaction, interaction.InteractionModeChangedEvent, self._mode_changed)
        self._prompt(
            _("Now click the same spot in the moving volume.")
            if side
            else _("Click the landmark in the fixed volume. A right-click cancels.")
        )

    def _mode_changed(self, *_event: object) -> None:
        self.removeObservers()
        # The view is still handling the click.
        qt.QTimer.singleShot(0, self._continue)

    def _continue(self) -> None:
        placed = [_is_placed(*point) for point in self._points]
        if placed == [True, False] and not self._on_second and self._points[1][0].GetScene():
            self._on_second = True
            self._place(1)
        else:
            self.stop()

    def stop(self) -> None:
        """End the placing. A pair of which nothing was placed is removed again."""
        self.removeObservers()
        points, self._points, self._on_second = self._points, [], False
        if not points:
            return
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        untouched = not any(_is_placed(*point) for point in points)
        for node, point_id in points:
            node.SetControlPointPlacementStartIndex(-1)
            if untouched and (row := node.GetControlPointIndexByID(point_id)) >= 0:
                node.RemoveNthControlPoint(row)
        self._restore_views()
        self._prompt("")

    def _prompt(self, text: str) -> None:
        self._label.text, self._label.visible = text, bool(text)


class GuideEditor(_PairEditor):
    _roles = Role.FIXED_GUIDES, Role.MOVING_GUIDES
    _letter = "G"

    def __init__(self, ui: Any, session: Session) -> None:
        names = [_("Fixed guides"), _("Moving guides")]
        super().__init__(ui.addGuideButton, ui.guidePlacingLabel, names, session)


class LandmarkEditor(_PairEditor):
    _roles = Role.FIXED_LANDMARKS, Role.MOVING_LANDMARKS
    _letter = "L"

    def __init__(self, ui: Any, session: Session) -> None:
        super().__init__(ui.addPairButton, ui.placingLabel, [_("Fixed"), _("Moving")], session)
        ui.deletePairButton.connect("clicked()", self._delete)

    def _pairing(self, lists: list[Any]) -> str:
        self._live.refresh()
        assessment = self._live.assessment
        return assessment.pairs.paired_by if assessment and assessment.indices else "name"

    def _delete(self) -> None:
        self._live.refresh()
        assessment, selected = self._live.assessment, self._live.selected
        if assessment is not None and selected is not None:
            for role, row in zip(self._roles, assessment.indices[selected], strict=True):
                self._parameters.node(role).RemoveNthControlPoint(row)


def _is_placed(node: Any, point_id: str) -> bool:
    row = node.GetControlPointIndexByID(point_id)
    return bool(row >= 0 and node.GetNthControlPointPositionStatus(row) == node.PositionDefined)
