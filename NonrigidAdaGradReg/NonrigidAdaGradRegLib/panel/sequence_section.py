"""The further inputs of a sequence, and each phase's verdict. It shows while one is chosen."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from adagradreg.core.verdict import REVIEW, STATUSES
from NonrigidAdaGradRegLib import plots
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.panel.cells import Cells
from NonrigidAdaGradRegLib.panel.region_picker import RegionPicker
from NonrigidAdaGradRegLib.panel.verdict_section import show_status
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.sequences import DIRECTIONS, is_outdated


class SequenceSection:
    def __init__(self, ui: Any, binder: Binder) -> None:
        self._ui, self._parameters, self._cells = ui, binder.parameters, Cells(ui.phaseTable)
        binder.node(ui.phaseLandmarksSelector, Role.PHASE_LANDMARKS)
        self._picker = RegionPicker(ui.contourSelector, ui.contourPartBox, binder, Role.CONTOUR)
        binder.flag(ui.fromReferenceBox, "FromReference")
        ui.phasePlotButton.connect("clicked()", lambda: plots.show_phase_plot(self._parameters))
        binder.on_update(self._update)

    @property
    def is_chosen(self) -> bool:
        return isinstance(self._parameters.node(Role.MOVING_VOLUME), slicer.vtkMRMLSequenceNode)

    def arguments(self) -> dict[str, Any]:
        return {
            "referenceLandmarks": self._parameters.node(Role.FIXED_LANDMARKS),
            "phaseLandmarks": self._parameters.node(Role.PHASE_LANDMARKS),
            "contour": self._parameters.region(Role.CONTOUR),
            "direction": DIRECTIONS[self._parameters.get("FromReference")],
        }

    def _update(self) -> None:
        ui, table = self._ui, self._parameters.node(Role.PHASE_TABLE)
        ui.sequenceSection.visible = ui.phaseSection.visible = self.is_chosen
        ui.treSection.visible = not self.is_chosen
        rows = [
            [table.GetCellText(row, column) for column in (0, 1, 2, 3, 6)]
            for row in range(table.GetNumberOfRows() if table else 0)
        ]
        if is_edited := bool(rows) and is_outdated(table):
            rows = [[name, REVIEW, *rest] for name, _status, *rest in rows]
        self._cells.show([[*row[:2], *map(_rounded, row[2:4])] for row in rows])
        ui.phasePlotButton.enabled = any(_rounded(row[3]) for row in rows)
        ui.phaseVerdictLabel.visible = ui.phaseReasonsLabel.visible = bool(rows)
        if rows:
            name, status, *_errors, reasons = max(rows, key=lambda row: STATUSES.index(row[1]))
            show_status(ui.phaseVerdictLabel, status)
            text = _("Every phase passes.") if status == "pass" else _("Phase {name}: {reasons}")
            if is_edited:
                text = _("The volumes have been edited since; register again.")
            ui.phaseReasonsLabel.text = text.format(name=name, reasons=reasons)


def _rounded(text: str) -> str:
    return f"{float(text):.2f}" if text[:1].isdigit() else ""
