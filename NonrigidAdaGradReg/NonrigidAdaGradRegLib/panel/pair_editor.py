"""Adding a pair of landmarks with two clicks, and deleting one."""

import re
from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from NonrigidAdaGradRegLib import landmarks, views
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.session import Session

_LISTS = (Role.FIXED_LANDMARKS, Role.MOVING_LANDMARKS)
_VOLUMES = (Role.FIXED_VOLUME, Role.MOVING_VOLUME)


class PairEditor(slicer.util.VTKObservationMixin):
    def __init__(self, ui: Any, session: Session) -> None:
        super().__init__()
        self._ui, self._parameters, self._live = ui, session.parameters, session.live_tre
        self._points: list[tuple[Any, str]] = []
        """The list and the ID of the two points being placed."""
        self._on_second = False
        self._restore_views: Callable[[], None] = lambda: None
        self._prompt("")
        ui.addPairButton.connect("clicked()", self._add)
        ui.deletePairButton.connect("clicked()", self._delete)

    def _add(self) -> None:
        self.stop()
        lists = [self._parameters.node(role) for role in _LISTS]
        for side, name in enumerate([_("Fixed"), _("Moving")]):
            if lists[side] is None or (side and lists[1] is lists[0]):
                lists[side] = landmarks.add_list(name)
                self._parameters.set_node(_LISTS[side], lists[side])
        self._live.refresh()
        assessment = self._live.assessment
        by_name = (
            assessment is None or not assessment.indices or assessment.pairs.paired_by == "name"
        )
        labels = " ".join(label for node in lists for label in landmarks.read(node).names)
        number = 1 + max(map(int, re.findall(r"\d{1,9}", labels)), default=0)
        for node, letter in zip(lists, "FM", strict=True):
            row = node.AddControlPoint([0, 0, 0], f"L{number}" if by_name else f"{letter}-{number}")
            node.UnsetNthControlPointPosition(row)
            self._points.append((node, node.GetNthControlPointID(row)))
        self._restore_views = views.remember_layers()
        self._place(0)

    def _place(self, side: int) -> None:
        node, point_id = self._points[side]
        if volume := self._parameters.node(_VOLUMES[side]):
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
        self._ui.placingLabel.text, self._ui.placingLabel.visible = text, bool(text)

    def _delete(self) -> None:
        self._live.refresh()
        assessment, selected = self._live.assessment, self._live.selected
        if assessment is not None and selected is not None:
            for role, row in zip(_LISTS, assessment.indices[selected], strict=True):
                self._parameters.node(role).RemoveNthControlPoint(row)


def _is_placed(node: Any, point_id: str) -> bool:
    row = node.GetControlPointIndexByID(point_id)
    return bool(row >= 0 and node.GetNthControlPointPositionStatus(row) == node.PositionDefined)
