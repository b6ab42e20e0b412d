"""The TRE statistics and the sortable table of landmarks."""

import re
from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from adagradreg.core.geometry import LPS_RAS_SIGNS
from adagradreg.core.tre import Errors
from NonrigidAdaGradRegLib import plots, views
from NonrigidAdaGradRegLib.landmarks import Assessment
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.panel.cells import Cells
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.session import Session

_MOST_LISTED = 12
_AFTER_COLUMN = 2


class TreSection:
    def __init__(self, ui: Any, binder: Binder, session: Session) -> None:
        self._ui, self._binder = ui, binder
        self._live, self._parameters = session.live_tre, session.parameters
        self._cells, self._statistics = Cells(ui.treTable), Cells(ui.statisticsTable)
        self._pair_of_row: list[int] = []
        header = ui.treTable.horizontalHeader()
        header.setSortIndicatorShown(True)
        header.setSortIndicator(_AFTER_COLUMN, qt.Qt.DescendingOrder)
        header.connect(
            "sortIndicatorChanged(int,Qt::SortOrder)", lambda _column, _order: self.show()
        )
        binder.node(ui.transformSelector, Role.JUDGED_TRANSFORM)
        binder.flag(ui.showErrorsBox, "ShowErrors")
        binder.on_update(self._update_buttons)
        ui.treTable.connect("cellClicked(int,int)", lambda row, _column: self._select(row))
        ui.treTable.connect("currentCellChanged(int,int,int,int)", self._moved_to)
        ui.trePlotButton.connect("clicked()", lambda: plots.show_tre_plot(self._parameters))
        ui.convergenceButton.connect(
            "clicked()", lambda: plots.show_convergence_plot(self._parameters)
        )
        self._showing = False

    def _update_buttons(self) -> None:
        assessment = self._live.assessment
        measured = bool(assessment and assessment.tre and self._parameters.node(Role.TRE_TABLE))
        self._ui.trePlotButton.enabled = measured
        self._ui.convergenceButton.enabled = (
            self._parameters.node(Role.CONVERGENCE_TABLE) is not None
        )
        self._ui.deletePairButton.enabled = self._live.selected is not None
        hidden = self._parameters.hidden_result()
        self._ui.transformSelector.noneDisplay = (
            _("The latest registration") if hidden else _("None")
        )

    def _moved_to(self, row: int, _column: int, previous_row: int, _previous_column: int) -> None:
        # The arrow keys.
        if not self._showing and 0 <= previous_row != row >= 0 and self._ui.treTable.hasFocus():
            self._select(row)

    def _select(self, row: int) -> None:
        self._live.select(self._pair_of_row[row])
        assessment, selected = self._live.assessment, self._live.selected
        if assessment is not None and selected is not None:
            views.centre_on(
                self._parameters.node(Role.FIXED_LANDMARKS), assessment.indices[selected][0]
            )

    def show(self) -> None:
        assessment, self._showing = self._live.assessment, True
        try:
            self._show_tables(assessment)
        finally:
            self._showing = False
        self._ui.pairingLabel.text = _pairing_text(assessment)
        self._update_buttons()

    def _show_tables(self, assessment: Assessment | None) -> None:
        names: tuple[str, ...] = ()
        errors: list[Errors | None] = [None, None]
        numbers = np.empty((0, 5))
        if assessment is not None and assessment.indices:
            pairs, tre = assessment.pairs, assessment.tre
            names, numbers = pairs.names, np.full((len(pairs.names), 5), np.nan)
            errors[0] = before = Errors.of(pairs.fixed_lps - pairs.moving_lps)
            numbers[:, 0] = before.distances
            if tre is not None:
                errors[1] = tre.after
                numbers[:, 1:] = np.c_[tre.after.distances, tre.residuals_lps * LPS_RAS_SIGNS]
        self._statistics.show(
            [_texts(list(e.statistics().values())) if e else [""] * 5 for e in errors]
        )

        table = self._ui.treTable
        column = table.horizontalHeader().sortIndicatorSection()
        keys: list[Any] = (
            np.nan_to_num(numbers[:, column - 1]).tolist() if column else list(map(_natural, names))
        )
        falling = table.horizontalHeader().sortIndicatorOrder() == qt.Qt.DescendingOrder
        self._pair_of_row = sorted(range(len(names)), key=keys.__getitem__, reverse=falling)
        rows = numbers.tolist()
        if assessment is not None and assessment.tre is not None:
            notes = assessment.tre.notes(
                verdict.suspect_landmarks if (verdict := self._live.verdict) else ()
            )
            names = tuple(
                f"{a} ({note})" if note else a for a, note in zip(names, notes, strict=True)
            )
        self._cells.show([[names[pair], *_texts(rows[pair])] for pair in self._pair_of_row])
        if self._live.selected is None:
            table.clearSelection()
        else:
            table.selectRow(self._pair_of_row.index(self._live.selected))


def _texts(numbers: list[float]) -> list[str]:
    return [f"{number:z.2f}" if number == number else "" for number in numbers]


def _natural(name: str) -> list[str]:
    """Sort L2 before L10."""
    return [
        part.zfill(20) if part.isdigit() else part.casefold() for part in re.split(r"(\d+)", name)
    ]


def _pairing_text(assessment: Assessment | None) -> str:
    if assessment is None:
        return str(
            _("To measure the error, choose two different landmark lists, or press Add pair.")
        )
    pairs = assessment.pairs
    rule = {"name": _("name"), "number": _("trailing number"), "order": _("order")}[pairs.paired_by]
    text = _("Pairs: {count}, matched by {rule}.").format(count=len(pairs.names), rule=rule)
    if pairs.left_out:
        listed, more = ", ".join(pairs.left_out[:_MOST_LISTED]), len(pairs.left_out) - _MOST_LISTED
        text += " " + (
            _("Left out: {listed}, and {more} more.") if more > 0 else _("Left out: {listed}.")
        ).format(listed=listed, more=more)
    return str(text)
