"""The panel: inputs, the Register button and its progress. It joins the other parts."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from adagradreg.core.errors import AdaGradRegError, InputError
from adagradreg.core.progress import Progress
from adagradreg.core.settings import Settings
from NonrigidAdaGradRegLib import installation
from NonrigidAdaGradRegLib.checking import check_steps
from NonrigidAdaGradRegLib.demo import start_demo
from NonrigidAdaGradRegLib.job import Job, Steps
from NonrigidAdaGradRegLib.landmarks import READING
from NonrigidAdaGradRegLib.logic import RegistrationLogic
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.panel.compare_section import CompareSection
from NonrigidAdaGradRegLib.panel.installation_section import InstallationSection
from NonrigidAdaGradRegLib.panel.pair_editor import GuideEditor, LandmarkEditor
from NonrigidAdaGradRegLib.panel.region_picker import RegionPicker
from NonrigidAdaGradRegLib.panel.sequence_section import SequenceSection
from NonrigidAdaGradRegLib.panel.settings_form import SettingsForm
from NonrigidAdaGradRegLib.panel.tre_section import TreSection
from NonrigidAdaGradRegLib.panel.use_section import UseSection
from NonrigidAdaGradRegLib.panel.verdict_section import VerdictSection
from NonrigidAdaGradRegLib.panel.view_buttons import ViewButtons
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.registration import Inputs, Outputs, obstacle
from NonrigidAdaGradRegLib.sources import KEYWORDS, Sources

_SELECTORS = {
    "fixedVolumeSelector": Role.FIXED_VOLUME,
    "movingVolumeSelector": Role.MOVING_VOLUME,
    "fixedLandmarksSelector": Role.FIXED_LANDMARKS,
    "movingLandmarksSelector": Role.MOVING_LANDMARKS,
}


class Panel:
    def __init__(self, form: Any, logic: RegistrationLogic) -> None:
        self.ui = ui = slicer.util.childWidgetVariables(form)
        self.job: Job[Any] | None = None
        self._logic, self._session = logic, logic.session
        self._parameters = self._session.parameters
        self._binder = binder = Binder(self._parameters)
        self._complaint = ""
        for name, role in _SELECTORS.items():
            binder.node(getattr(ui, name), role)
        self._pickers = []
        for name, word in KEYWORDS.items():
            selector, role = getattr(ui, f"{word}Selector"), Role[name.upper()]
            if (box := getattr(ui, f"{word}PartBox", None)) is not None:
                self._pickers.append(RegionPicker(selector, box, binder, role))
            else:
                binder.node(selector, role)
        binder.flag(ui.transformBox, "CreateTransform")
        binder.flag(ui.volumeBox, "CreateVolume")
        self._settings = SettingsForm(ui, binder, self._complain)
        self._installation = InstallationSection(ui, binder, self._session.worker)
        self._tre = TreSection(ui, binder, self._session)
        self._editors = LandmarkEditor(ui, self._session), GuideEditor(ui, self._session)
        self._sections = [
            section(ui, binder, self._session, self._start_steps, lambda: self.job is None)
            for section in (VerdictSection, UseSection)
        ]
        self._sequence = SequenceSection(ui, binder)
        self._views = ViewButtons(ui, binder)
        binder.on_update(self._update)
        self._compare = CompareSection(
            ui, binder, lambda: ui.registerButton.enabled and not self._sequence.is_chosen
        )
        ui.compareButton.connect("clicked()", self._start_comparison)
        ui.adoptButton.connect("clicked()", self._adopt)
        ui.registerButton.connect("clicked()", lambda: self._register(refine=False))
        ui.refineButton.connect("clicked()", lambda: self._register(refine=True))
        ui.checkButton.connect("clicked()", lambda: self._start_steps(self._check(), _("Checking")))
        ui.loadFixedButton.connect("clicked()", lambda: self._load_landmarks("FIXED"))
        ui.loadMovingButton.connect("clicked()", lambda: self._load_landmarks("MOVING"))
        ui.cancelButton.connect("clicked()", self._cancel)
        ui.demoButton.connect("clicked()", self._load_demo)
        self._subscriptions = [
            (self._parameters.listeners, binder.update),
            (self._session.worker.listeners, binder.update),
            (self._session.live_tre.listeners, self._tre.show),
            (self._session.live_tre.listeners, binder.update),
        ]
        for listeners, listener in self._subscriptions:
            listeners.append(listener)
            listener()

    def enter(self) -> None:
        """Warm the engine up while the user chooses the inputs."""
        if installation.installed_version("torch"):
            if self._installation.problem and self.job is None:
                # It may have been installed or repaired elsewhere since.
                self._session.worker.stop()
            self._installation.start_worker()
        self._binder.update()

    def exit(self) -> None:
        self._views.stop()
        for editor in self._editors:
            editor.stop()

    def cleanup(self) -> None:
        self.exit()
        self._cancel()
        for listeners, listener in self._subscriptions:
            listeners.remove(listener)
        self._binder.close()
        self._session.worker.stop()

    def _choices(self) -> tuple[Inputs, Outputs]:
        fixed, moving, *lists = (self._parameters.node(role) for role in _SELECTORS.values())
        # A list without a partner measures nothing, but must not block the run.
        own, other = lists if all(lists) else (None, None)
        inputs = Inputs(fixed, moving, own, other, Sources.chosen(self._parameters))
        return inputs, Outputs(
            self._parameters.get("CreateTransform"), self._parameters.get("CreateVolume"), True
        )

    def _obstacle(self) -> str:
        try:
            Settings(**self._parameters.settings())
        except InputError as error:
            return str(error)
        return ("" if self._installation.may_retry else self._installation.problem) or obstacle(
            *self._choices(), sequence_allowed=True
        )

    def _update(self) -> None:
        ui, busy, missing = self.ui, self.job is not None, self._obstacle()
        ui.registerButton.enabled = not busy and not missing
        judged = self._parameters.judged_transform() is not None and not self._sequence.is_chosen
        ui.refineButton.enabled = ui.checkButton.enabled = ui.registerButton.enabled and judged
        ui.registerButton.toolTip = missing or _("Align the moving volume to the fixed volume.")
        ui.demoButton.enabled = ui.installButton.enabled = not busy
        ui.cancelButton.visible = ui.progressBar.visible = busy
        status = (
            ""
            if busy
            else "\n".join(
                filter(None, dict.fromkeys([self._complaint, self._installation.problem, missing]))
            )
        )
        ui.statusLabel.text, ui.statusLabel.visible = status, bool(status)
        summary = self._parameters.get("ResultSummary")
        ui.summaryLabel.text, ui.summaryLabel.visible = summary, bool(summary)

    def _register(self, refine: bool) -> None:
        inputs, outputs = self._choices()
        options = inputs.sources.keywords() | self._parameters.engine_settings()
        options |= {"createTransform": outputs.transform, "createVolume": outputs.volume}
        options |= {"show": True, "progress": self._show_progress, "done": self._finished}
        if refine:
            options["initial"] = self._parameters.judged_transform()
        nodes = inputs.fixed, inputs.moving
        if self._sequence.is_chosen:
            start: Any = partial(self._logic.startSequence, *nodes, **self._sequence.arguments())
        else:
            start = partial(
                self._logic.start, *nodes, inputs.fixed_landmarks, inputs.moving_landmarks
            )
        self._run(partial(start, **options), _("Starting"))

    def _load_landmarks(self, side: str) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.ui.demoButton, _("Landmarks")):
            volume = self._parameters.node(Role[f"{side}_VOLUME"])
            try:
                space = self._parameters.settings()["landmark_space"]
                node = self._logic.loadLandmarks(path, volume, space)
            except InputError as error:
                self._complain(str(error))
            else:
                self._parameters.set_node(Role[f"{side}_LANDMARKS"], node)
                self._complain(_("Read from {how}.").format(how=node.GetAttribute(READING)))

    def _check(self) -> Steps[Any]:
        transform, settings = (
            self._parameters.judged_transform(),
            self._parameters.engine_settings(),
        )
        inputs = self._choices()[0]
        return (yield from check_steps(self._session, inputs, transform, settings, show=True))

    def _start_steps(self, steps: Steps[Any], message: str) -> None:
        needs = [self._parameters.judged_transform()]
        self._run(
            lambda: self._logic.run(steps, needs, self._show_progress, self._finished), message
        )

    def _start_comparison(self) -> None:
        *nodes, sources = vars(self._choices()[0]).values()
        arguments = self._compare.arguments() | sources.keywords()
        self._run(
            lambda: self._logic.startComparison(
                *nodes, show=True, progress=self._show_progress, done=self._compared, **arguments
            ),
            _("Starting"),
        )

    def _compared(self, job: Job[Any]) -> None:
        if job.result is not None:
            self._compare.show(job.result)
        self._finished(job)

    def _adopt(self) -> None:
        compared, method, outputs = (
            self._compare.latest,
            self._compare.selected_method(),
            self._choices()[1],
        )
        if compared is not None and method is not None:
            self._run(
                lambda: self._logic.startAdoption(
                    compared,
                    method,
                    createTransform=outputs.transform,
                    createVolume=outputs.volume,
                    show=True,
                    done=self._finished,
                ),
                _("Warping"),
            )

    def _load_demo(self) -> None:
        self._run(lambda: start_demo(self._session, self._finished), _("Making the phantom"))

    def _run(self, start: Callable[[], Job[Any]], message: str) -> None:
        self.exit()
        self._show_progress(Progress(0, message))
        try:
            self.job = start()
        except AdaGradRegError as error:
            self._complain(str(error))
        else:
            self._complain("")

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def _show_progress(self, progress: Progress) -> None:
        self.ui.progressBar.value = round(100 * progress.fraction)
        self.ui.progressBar.format = f"{progress.message} (%p%)"

    def _finished(self, job: Job[Any]) -> None:
        self.job = None
        if job.error is not None and not isinstance(job.error, AdaGradRegError):
            logging.error("NonrigidAdaGradReg failed", exc_info=job.error)
        self._complain(str(job.error or ""))

    def _complain(self, text: str) -> None:
        self._complaint = text
        self._binder.update()
