"""The section that offers what is not installed yet, and the line that names the device."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from NonrigidAdaGradRegLib import installation
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.worker_client import State, WorkerClient


class InstallationSection:
    def __init__(self, ui: Any, binder: Binder, worker: WorkerClient) -> None:
        self._ui, self._binder, self._worker = ui, binder, worker
        self._sources = {
            "cpu": _("Download for the CPU (about 0.2 GB)"),
            "gpu": _("Download for an NVIDIA GPU (about 3 GB)"),
            "folder": _("From a folder of wheels (no network)"),
        }
        if sys.platform == "darwin":
            del self._sources["gpu"]
        ui.sourceBox.addItems(list(self._sources.values()))
        ui.installButton.connect("clicked()", self._install)
        self._failure = ""
        self.problem = ""
        """Why the engine cannot run with the chosen device, if it cannot."""
        self.may_retry = False
        binder.on_update(self._update)

    def _update(self) -> None:
        ui, worker = self._ui, self._worker
        problem = installation.problem(worker)
        slow = worker.state is State.READY and not worker.details["numba"]
        if problem and not self.problem:
            ui.installationSection.collapsed = False
        ui.installationSection.visible = bool(problem or slow)
        hint = _("Registration works, and is about four times faster with the package numba.")
        ui.installationLabel.text = self._failure or problem or hint
        ui.numbaBox.visible = bool(problem)
        ui.installButton.text = _("Install PyTorch...") if problem else _("Install numba...")

        device = self._binder.parameters.settings()["device"]
        found = worker.details.get("device")
        has_gpu = found not in (None, "cpu")
        if problem:
            text = _("none")
        elif device != "cpu" and found is None:
            text = (
                _("checking...") if worker.state is State.STARTING else _("chosen at the next run")
            )
        elif device == "cuda" and not has_gpu:
            text, problem = (
                _("none"),
                _("No working GPU was found. Under Advanced, set Device to auto."),
            )
        else:
            text = _("GPU: {name}").format(name=found) if has_gpu and device != "cpu" else _("CPU")
        ui.deviceLabel.text, self.problem = text, problem
        self.may_retry = worker.state is State.BROKEN

    def _install(self) -> None:
        ui = self._ui
        source = list(self._sources)[ui.sourceBox.currentIndex]
        torch = bool(installation.problem(self._worker))
        numba = ui.numbaBox.checked or not torch
        wheels = None
        if source == "folder":
            folder = qt.QFileDialog.getExistingDirectory(ui.sourceBox, _("Folder of wheels"))
            if not folder:
                return
            wheels = Path(folder)
        packages = [_("PyTorch: {source}").format(source=self._sources[source])] if torch else []
        packages += [_("numba (about 60 MB)")] if numba else []
        question = _("Install these into Slicer's Python? Slicer will be busy for some minutes.")
        if not slicer.util.confirmOkCancelDisplay("\n\n".join([question, "\n".join(packages)])):
            return
        self._failure = ""
        # On Windows, files that the worker has loaded could not be replaced.
        self._worker.stop()
        try:
            with slicer.util.WaitCursor():
                installation.install(torch, numba, source == "gpu", wheels)
        except installation.InstallationError as error:
            self._failure = str(error)
        if installation.installed_version("torch"):
            self.start_worker()
        self._binder.update()

    def start_worker(self) -> None:
        is_cpu = self._binder.parameters.settings()["device"] == "cpu"
        self._worker.start("cpu" if is_cpu else "auto")
