"""One-click views of the result: fade, flicker, before, grid and arrows."""

import math
from functools import partial
from typing import Any

import qt

from NonrigidAdaGradRegLib import views
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.parameters import Role

_TICK_MS = {"fade": 60, "flicker": 400}
_FADE_TICKS = 50


class ViewButtons:
    def __init__(self, ui: Any, binder: Binder) -> None:
        self._ui, self._binder, self._parameters = ui, binder, binder.parameters
        self._animations = {"fade": ui.fadeButton, "flicker": ui.flickerButton}
        self._styles = {"grid": ui.gridButton, "arrows": ui.arrowsButton}
        self._animation, self._ticks = "", 0
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._tick)
        for name, button in self._animations.items():
            binder.on_user(button, "toggled(bool)", partial(self._animate, name))
        for name, button in self._styles.items():
            binder.on_user(button, "toggled(bool)", partial(self._draw, name))
        binder.flag(ui.beforeButton, "ShowBefore")
        binder.on_user(
            ui.beforeButton, "toggled(bool)", lambda _on: views.show_result(self._parameters)
        )
        binder.on_update(self._update)

    def _update(self) -> None:
        fixed, moving, warped = views.result_volumes(self._parameters)
        transform = self._parameters.judged_transform()
        comparable = bool(fixed and (moving if self._parameters.get("ShowBefore") else warped))
        if not comparable:
            self.stop()
        for name, button in self._animations.items():
            button.enabled, button.checked = comparable, name == self._animation
        for name, button in self._styles.items():
            button.enabled, button.checked = (
                bool(transform),
                name == views.deformation_style(transform),
            )
        self._ui.beforeButton.enabled = bool(transform or (fixed and moving))

    def _animate(self, name: str, on: bool) -> None:
        self.stop()
        if on:
            views.show_result(self._parameters)
            self._animation, self._ticks = name, 0
            self._timer.start(_TICK_MS[name])
        self._binder.update()

    def _tick(self) -> None:
        self._ticks += 1
        fading = 0.5 + 0.5 * math.sin(2 * math.pi * self._ticks / _FADE_TICKS)
        views.set_opacity(fading if self._animation == "fade" else self._ticks % 2)

    def stop(self) -> None:
        if self._animation:
            self._animation = ""
            self._timer.stop()
            views.set_opacity(0.5)

    def _draw(self, style: str, on: bool) -> None:
        transform, volume = (
            self._parameters.judged_transform(),
            self._parameters.node(Role.FIXED_VOLUME),
        )
        views.show_deformation(transform, style if on else "", volume)
        self._binder.update()
