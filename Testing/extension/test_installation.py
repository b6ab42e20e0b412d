"""First use. pip and the PyTorch extension are stand-ins, except in the offline test."""

import importlib.metadata
import os
import subprocess
import sys
import types
import zipfile
from pathlib import Path
from urllib.request import url2pathname

import pytest
import qt
import slicer

import adagradreg
from NonrigidAdaGradRegLib import installation, worker_client
from slicer_app import nodes
from slicer_app.application import run_events


class Machine:
    """A Slicer without torch. The extension mirrors SlicerPyTorch's PyTorchUtils.py."""

    def __init__(self):
        self.has_torch, self.agrees, self.fails, self.calls = False, True, (), []

    def version(self, package):
        return None if package == "torch" and not self.has_torch else "1.0"

    def confirm(self, text):
        self.question = text
        return self.agrees

    def record(self, name, *details):
        self.pins = Path(
            url2pathname(os.environ["PIP_CONSTRAINT"].split("file://")[-1])
        ).read_text()
        self.calls.append((name, *details))
        if name in self.fails:
            raise subprocess.CalledProcessError(1, "pip")

    def installTorch(
        self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None
    ):
        self.record("torch", forceComputationBackend)
        self.has_torch = True

    def uninstallTorch(self):
        self.record("uninstall")


@pytest.fixture
def machine(widget, logic, inputs, monkeypatch):
    machine = Machine()
    monkeypatch.setattr(installation, "installed_version", machine.version)
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", machine.confirm)
    monkeypatch.setattr(slicer.util, "pip_install", lambda arguments: machine.record(arguments[-1]))
    monkeypatch.setitem(
        sys.modules, "PyTorchUtils", types.SimpleNamespace(PyTorchUtilsLogic=lambda: machine)
    )
    logic.session.worker.stop()
    widget.panel.ui.sourceBox.setCurrentIndex(0)
    nodes.choose(widget.panel.ui, inputs)
    yield machine
    logic.session.worker.stop()


def blocking(monkeypatch, tmp_path, package, code):
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").write_text(code)
    program, script = worker_client.worker_command()
    monkeypatch.setattr(
        worker_client, "worker_command", lambda: ["env", f"PYTHONPATH={tmp_path}", program, script]
    )


def test_without_torch_the_panel_and_the_logic_say_what_to_do(machine, ui, logic, inputs):
    assert ui.installationSection.visible
    assert not ui.installationSection.collapsed
    assert not ui.registerButton.enabled
    assert "PyTorch is not installed" in ui.statusLabel.text
    with pytest.raises(adagradreg.RegistrationError, match="not installed"):
        logic.register(*inputs)
    assert machine.calls == []


@pytest.mark.parametrize(("source", "size", "backend"), [(0, "0.2 GB", "cpu"), (1, "3 GB", None)])
def test_installing_asks_first_and_pins_slicers_packages(machine, ui, source, size, backend):
    ui.sourceBox.setCurrentIndex(source)
    ui.installButton.click()
    assert size in machine.question
    assert machine.calls == [("torch", backend), ("numba",)]
    assert {"numpy==1.0", "SimpleITK==1.0", "vtk==1.0"} <= set(machine.pins.split())
    assert "file://" not in os.environ.get("PIP_CONSTRAINT", "")
    assert ui.registerButton.enabled
    assert not ui.installationSection.visible


def test_a_refusal_installs_nothing(machine, ui):
    machine.agrees = False
    ui.installButton.click()
    assert machine.calls == []
    assert ui.installButton.enabled


def test_a_failure_says_what_to_do_and_can_be_tried_again(machine, ui):
    machine.fails = ("torch",)
    ui.installButton.click()
    assert "proxy" in ui.installationLabel.text
    machine.fails = ("numba",)
    ui.installButton.click()
    assert ui.registerButton.enabled


def test_a_missing_pytorch_extension_is_named(machine, ui, monkeypatch):
    monkeypatch.setitem(sys.modules, "PyTorchUtils", None)
    ui.installButton.click()
    assert "Extensions Manager" in ui.installationLabel.text


@pytest.mark.parametrize("code", ["raise OSError('c10.dll is missing')", "import os; os._exit(3)"])
def test_a_half_installed_torch_is_found_and_repaired(machine, widget, monkeypatch, tmp_path, code):
    machine.has_torch, ui = True, widget.panel.ui
    blocking(monkeypatch, tmp_path, "torch", code)
    widget.enter()
    run_events(lambda: ui.installationSection.visible and ui.deviceLabel.text == "none")
    assert "PyTorch does not work" in ui.statusLabel.text
    (tmp_path / "torch" / "__init__.py").unlink()
    ui.installButton.click()
    assert machine.calls[:2] == [("uninstall",), ("torch", "cpu")]
    run_events(lambda: ui.deviceLabel.text not in ("checking...", "none"))
    assert ui.registerButton.enabled


def test_without_numba_it_registers_and_offers_numba(
    machine, widget, monkeypatch, tmp_path, finish
):
    machine.has_torch, ui = True, widget.panel.ui
    blocking(monkeypatch, tmp_path, "numba", "raise ImportError")
    widget.enter()
    ui.registerButton.click()
    finish()
    assert float(ui.statisticsTable.item(1, 0).text()) < 1.3
    assert ui.installationSection.visible
    ui.installButton.click()
    assert machine.calls == [("numba",)]


def write_wheel(folder, name, version, requires=""):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")


def test_real_pip_installs_from_a_folder_and_cannot_change_numpy(
    machine, ui, monkeypatch, tmp_path
):
    wheels, target = tmp_path / "our wheels", tmp_path / "site"
    wheels.mkdir()
    write_wheel(wheels, "torch", "2.9")
    write_wheel(wheels, "numpy", "0.9")
    write_wheel(wheels, "numba", "0.60", "Requires-Dist: numpy<1\n")

    def pip_install(arguments):
        keep = {k: v for k, v in os.environ.items() if k != "PIP_FIND_LINKS"}
        command = [sys.executable, "-m", "pip", "install", "--target", target, *arguments]
        subprocess.run(command, check=True, capture_output=True, env=keep)

    monkeypatch.setattr(slicer.util, "pip_install", pip_install)
    monkeypatch.setattr(
        qt, "QFileDialog", type("Dialog", (), {"getExistingDirectory": lambda *_: str(wheels)})
    )
    monkeypatch.setitem(sys.modules, "PyTorchUtils", None)
    ui.sourceBox.setCurrentIndex(2)
    ui.installButton.click()
    assert [d.name for d in importlib.metadata.distributions(path=[str(target)])] == ["torch"]
    assert "numba could not be installed" in ui.installationLabel.text
