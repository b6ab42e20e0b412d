"""A control for each of the engine's settings."""

import math
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from adagradreg.core import presets
from adagradreg.core.errors import InputError
from adagradreg.core.settings import DEFAULTS, SPECS, Spec, parse_numbers
from NonrigidAdaGradRegLib.panel.binding import Binder

_SLIDER_STEPS_PER_DECADE = 10


class SettingsForm:
    """Settings that have a control in the `.ui` file use it. The others go under Advanced."""

    def __init__(self, ui: Any, binder: Binder, complain: Callable[[str], None]) -> None:
        self._ui, self._binder, self._complain = ui, binder, complain
        self._parameters = binder.parameters
        for name, spec in SPECS.items():
            if name == "preset":
                self._bind_preset(ui.presetControl)
            elif name == "stiffness":
                self._bind_stiffness(ui.stiffnessControl, spec)
            else:
                self._bind(name, spec, getattr(ui, f"{name}Control", None) or self._add(name))

    def _add(self, name: str) -> Any:
        kinds = {
            str: qt.QComboBox,
            float: qt.QDoubleSpinBox,
            int: qt.QSpinBox,
            tuple: qt.QLineEdit,
            bool: qt.QCheckBox,
        }
        control = kinds[type(DEFAULTS[name])]()
        control.objectName = f"{name}Control"
        setattr(self._ui, control.objectName, control)
        self._ui.advancedSection.layout().addRow(f"{name.replace('_', ' ').capitalize()}:", control)
        return control

    def _bind(self, name: str, spec: Spec, control: Any) -> None:
        def value() -> Any:
            return self._parameters.settings()[name]

        def store(chosen: Any) -> None:
            self._parameters.set_setting(name, chosen)

        control.toolTip = spec.describe()
        if spec.choices:
            choices = list(spec.choices)
            control.addItems(choices)
            self._binder.on_user(control, "currentIndexChanged(int)", lambda n: store(choices[n]))
            self._binder.on_update(lambda: control.setCurrentIndex(choices.index(value())))
        elif isinstance(DEFAULTS[name], tuple):
            self._bind_list(control, name)
        elif spec.limits:
            whole = isinstance(DEFAULTS[name], int)
            if not whole:
                wide = spec.limits[1] - spec.limits[0] > 100
                control.decimals, control.singleStep = (0, 10) if wide else (2, 0.05)
            control.setRange(*spec.limits)
            control.suffix = f" {spec.unit}".rstrip()
            control.keyboardTracking = False
            self._binder.on_user(
                control, "valueChanged(int)" if whole else "valueChanged(double)", store
            )
            self._binder.on_update(lambda: control.setValue(value()))
        else:
            self._binder.on_user(control, "toggled(bool)", store)
            self._binder.on_update(lambda: control.setChecked(value()))

    def _bind_list(self, line: Any, name: str) -> None:
        def show() -> None:
            if not line.modified:
                line.text = ", ".join(f"{number:g}" for number in self._parameters.settings()[name])

        def store() -> None:
            if line.modified:
                line.modified = False
                try:
                    self._parameters.set_setting(name, parse_numbers(line.text))
                except InputError as error:
                    self._complain(str(error))

        line.placeholderText = _("automatic")
        line.connect("editingFinished()", store)
        self._binder.on_update(show)

    def _bind_stiffness(self, slider: Any, spec: Spec) -> None:
        def position(stiffness: float) -> int:
            return round(_SLIDER_STEPS_PER_DECADE * math.log10(stiffness))

        def show() -> None:
            stiffness = self._parameters.settings()["stiffness"]
            slider.setValue(position(stiffness))
            slider.enabled = self._parameters.settings()["stage"] == "deformable"
            self._ui.stiffnessValue.text = f"{stiffness:g}"

        def store(steps: int) -> None:
            self._parameters.set_setting(
                "stiffness", float(f"{10 ** (steps / _SLIDER_STEPS_PER_DECADE):.2g}")
            )

        slider.setRange(*map(position, spec.limits or ()))
        self._binder.on_user(slider, "valueChanged(int)", store)
        self._binder.on_update(show)

    def _bind_preset(self, box: Any) -> None:
        def names() -> list[str]:
            return list(dict.fromkeys([*presets.BUNDLED, self._parameters.settings()["preset"]]))

        def show() -> None:
            items = [*names(), _("From a file...")]
            if items != [box.itemText(n) for n in range(box.count)]:
                box.clear()
                box.addItems(items)
            box.setCurrentIndex(items.index(self._parameters.settings()["preset"]))

        def choose(index: int) -> None:
            preset = names()[index] if index < len(presets.BUNDLED) else ""
            if index == len(names()):
                preset = qt.QFileDialog.getOpenFileName(box, _("Preset"), "", _("Presets (*.toml)"))
            try:
                if preset:
                    self._parameters.choose_preset(preset)
            except InputError as error:
                self._complain(str(error))
            self._binder.update()

        self._binder.on_user(box, "currentIndexChanged(int)", choose)
        self._binder.on_update(show)
