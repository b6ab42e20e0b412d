"""Carrying nodes through the result, and saving the report, the field or the inverse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from adagradreg.core.names import KINDS, SIDES
from NonrigidAdaGradRegLib.carrying import carry_steps
from NonrigidAdaGradRegLib.exporting import FILES, export_steps
from NonrigidAdaGradRegLib.job import Steps
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.session import Session


class UseSection:
    def __init__(
        self,
        ui: Any,
        binder: Binder,
        session: Session,
        start: Callable[[Any, str], None],
        is_idle: Callable[[], bool],
    ) -> None:
        self._ui, self._session, self._parameters = ui, session, session.parameters
        self._start, self._is_idle = start, is_idle
        binder.node(ui.carriedSelector, Role.CARRIED)
        binder.node(ui.carryGridSelector, Role.CARRY_GRID)
        ui.directionBox.addItems([_("From moving to fixed"), _("From fixed to moving")])
        ui.kindBox.addItems([_("Automatic"), _("Image"), _("Dose"), _("Labels")])
        ui.carryButton.connect("clicked()", lambda: start(self._carry(), _("Carrying")))
        self._buttons = {what: getattr(ui, f"{what}Button") for what in FILES}
        for what, button in self._buttons.items():
            button.connect("clicked()", partial(self._export, what))
        binder.on_update(self._update)

    def _update(self) -> None:
        ready = self._is_idle() and self._parameters.judged_transform() is not None
        self._ui.carryButton.enabled = ready and self._parameters.node(Role.CARRIED) is not None
        for button in self._buttons.values():
            button.enabled = ready and self._session.live_tre.findings is not None

    def _carry(self) -> Steps[Any]:
        node, grid = map(self._parameters.node, (Role.CARRIED, Role.CARRY_GRID))
        transform, to = (
            self._parameters.judged_transform(),
            SIDES[self._ui.directionBox.currentIndex],
        )
        kind = KINDS[self._ui.kindBox.currentIndex]
        return (yield from carry_steps(self._session, transform, node, to, grid, kind))

    def _export(self, what: str) -> None:
        name, button = FILES[what], self._buttons[what]
        # The dialog asks before it lets a file be replaced.
        path = qt.QFileDialog.getSaveFileName(button, _("Save"), name, "*." + name.split(".")[1])
        if path:
            transform, title = self._parameters.judged_transform(), self._ui.titleEdit.text
            steps = export_steps(self._session, transform, what, path, overwrite=True, title=title)
            self._start(steps, _("Saving"))
