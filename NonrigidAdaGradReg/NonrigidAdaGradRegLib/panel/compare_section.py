"""Comparing optimizers, metrics or estimators, and adopting a row."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from adagradreg.core import comparison
from adagradreg.core.settings import SPECS
from NonrigidAdaGradRegLib import plots
from NonrigidAdaGradRegLib.comparing import Comparison
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.panel.cells import Cells


class CompareSection:
    def __init__(self, ui: Any, binder: Binder, is_ready: Callable[[], bool]) -> None:
        self._ui, self._binder, self._is_ready = ui, binder, is_ready
        self._cells = Cells(ui.comparisonTable)
        ui.comparisonTable.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self.latest: Comparison | None = None
        self._titles = {
            "optimizers": _("Compare optimizers"),
            "metrics": _("Compare metrics"),
            "estimators": _("Compare estimators"),
        }
        ui.variedBox.addItems([_("Optimizers"), _("Metrics"), _("Step estimators of asgd")])
        ui.variedBox.connect("currentIndexChanged(int)", lambda _index: self._list_methods())
        ui.methodList.connect("itemChanged(QListWidgetItem*)", lambda _item: binder.update())
        ui.comparisonTable.connect("itemSelectionChanged()", binder.update)
        ui.comparisonTreButton.connect("clicked()", lambda: self._plot(plots.show_comparison_tre))
        ui.comparisonLossButton.connect(
            "clicked()", lambda: self._plot(plots.show_comparison_losses)
        )
        self._list_methods()
        binder.on_update(self._update)

    @property
    def _varied(self) -> str:
        return list(self._titles)[self._ui.variedBox.currentIndex]

    def _list_methods(self) -> None:
        self._ui.methodList.clear()
        for name, meaning in SPECS[comparison.VARIED[self._varied]].choices.items():
            item = qt.QListWidgetItem(name)
            item.setToolTip(meaning)
            item.setCheckState(qt.Qt.Checked)
            self._ui.methodList.addItem(item)
        self._ui.compareButton.text = self._titles[self._varied]
        self._binder.update()

    def _ticked(self) -> list[str]:
        items = map(self._ui.methodList.item, range(self._ui.methodList.count))
        return [item.text() for item in items if item.checkState() == qt.Qt.Checked]

    def arguments(self) -> dict[str, Any]:
        """Return the panel's settings, with the ticked methods in place of the one that varies."""
        settings = self._binder.parameters.engine_settings()
        del settings[comparison.VARIED[self._varied]]
        if self._varied == "estimators":
            settings["optimizer"] = "asgd"
        return settings | {self._varied: self._ticked()}

    def selected_method(self) -> str | None:
        rows = self._ui.comparisonTable.selectionModel().selectedRows()
        method = self.latest.runs[rows[0].row()].method if self.latest and rows else None
        return method if self.latest and method in self.latest.answers else None

    def show(self, compared: Comparison | None) -> None:
        self._ui.comparisonTable.clearSelection()
        self.latest = compared
        runs = compared.runs if compared else []
        self._cells.show([[run.method, *comparison.formatted(run.figures)] for run in runs])
        notes = [f"{run.method}: {run.error}" for run in runs if run.error]
        if runs:
            notes.append(_("One pair proves little: a Wilcoxon test needs six to reach p < 0.05."))
        self._ui.comparisonLabel.text = "\n".join(notes)

    def _update(self) -> None:
        if self.latest and not (
            self.latest.inputs.fixed.GetScene() and self.latest.inputs.moving.GetScene()
        ):
            self.show(None)
        ui, runs = self._ui, self.latest.runs if self.latest else []
        ui.compareButton.enabled = self._is_ready() and len(self._ticked()) > 1
        ui.adoptButton.enabled = self._is_ready() and self.selected_method() is not None
        ui.comparisonTreButton.enabled = any(run.tre for run in runs)
        ui.comparisonLossButton.enabled = bool(runs)

    def _plot(self, show: Callable[..., None]) -> None:
        if self.latest is not None:
            show(self._binder.parameters, self.latest.runs)
