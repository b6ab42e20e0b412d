"""The verdict, its reasons, the structures' figures, and the maps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from adagradreg.core.colours import STATUS_COLOURS
from adagradreg.core.verdict import Reason
from NonrigidAdaGradRegLib import maps, views
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.panel.cells import Cells
from NonrigidAdaGradRegLib.session import Session


class VerdictSection:
    def __init__(
        self,
        ui: Any,
        binder: Binder,
        session: Session,
        start: Callable[[Any, str], None],
        is_idle: Callable[[], bool],
    ) -> None:
        self._ui, self._binder, self._session = ui, binder, session
        self._start, self._is_idle = start, is_idle
        self._structures, self._reasons = Cells(ui.structuresTable), list[Reason]()
        self._buttons = {name: getattr(ui, f"{name}Button") for name in maps.NAMES}
        for name, button in self._buttons.items():
            binder.on_user(button, "toggled(bool)", partial(self._show_map, name))
        ui.showPlaceButton.connect("clicked()", self._show_next_place)
        self._next = 0
        binder.on_update(self._update)

    def _update(self) -> None:
        ui, live = self._ui, self._session.live_tre
        verdict, shown = live.verdict, maps.shown(self._session.parameters)
        for name, button in self._buttons.items():
            button.enabled = self._is_idle() and live.findings is not None
            button.checked = name == shown
        self._reasons = [r for r in verdict.reasons if r.place_lps] if verdict else []
        ui.showPlaceButton.visible = bool(self._reasons)
        ui.verdictLabel.visible = ui.reasonsLabel.visible = verdict is not None
        structures = live.findings.evidence.structures if live.findings else ()
        ui.structuresTable.visible = bool(structures)
        rows = []
        for s in structures:
            change = s.deformed_change_percent if s.change_percent is None else s.change_percent
            figures = s.dice, s.mean_distance_mm, s.hd95_mm, change
            rows.append([s.name, *("" if v is None else f"{v:z.2f}" for v in figures)])
        self._structures.show(rows)
        if verdict is None:
            return
        show_status(ui.verdictLabel, verdict.status, verdict.limited_to)
        lines = [f"\N{BULLET} {r.text}" for r in verdict.findings()]
        unchecked = _("Not checked: {what}.").format(what="; ".join(verdict.not_checked))
        ui.reasonsLabel.text = "\n".join([*lines, unchecked])

    def _show_next_place(self) -> None:
        if self._reasons and (place := self._reasons[self._next % len(self._reasons)].place_lps):
            views.jump_to(place)
        self._next += 1

    def _show_map(self, name: str, on: bool) -> None:
        parameters = self._session.parameters
        if on:
            steps = maps.map_steps(self._session, parameters.judged_transform(), name)
            self._start(steps, _("Drawing the map"))
        else:
            maps.remove(parameters)
            views.show_result(parameters)
            self._binder.update()


def show_status(label: Any, status: str, limited_to: str | None = None) -> None:
    title = {"pass": _("PASS"), "review": _("REVIEW"), "fail": _("FAIL")}[status]
    if limited_to:
        title = _("{status} within {name}").format(status=title, name=limited_to)
    look = "color: white; font-weight: bold; padding: 5px"
    style = f"QLabel {{background: {STATUS_COLOURS[status]}; {look}}}"
    label.text, label.alignment = title, qt.Qt.AlignCenter
    if label.styleSheet != style:
        label.styleSheet = style
