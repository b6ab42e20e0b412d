import sys

import pytest

import slicer_app

if reason := slicer_app.missing():
    pytest.skip(reason, allow_module_level=True)

from slicer_app import application  # isort: skip - It makes `qt` and completes `slicer`.

import slicer
import vtk

from slicer_app import nodes
from slicer_app.views import FourUp


@pytest.fixture(scope="session")
def entry():
    yield application.load_module()
    slicer.app.emit("aboutToQuit()")


@pytest.fixture(scope="session")
def four_up():
    return FourUp()


@pytest.fixture(autouse=True)
def clean_scene(entry, four_up, monkeypatch, request):
    """Fail on what Qt and VTK would only print: exceptions in slots, and VTK's own errors."""
    swallowed, log = [], vtk.vtkStringOutputWindow()
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _trace: swallowed.append(error))
    vtk.vtkOutputWindow.SetInstance(log)
    four_up.reset()
    yield
    application.run_events()
    slicer.mrmlScene.Clear()
    application.run_events()
    if swallowed:
        raise swallowed[0]
    assert ("ERROR" in log.GetOutput()) == ("errors_expected" in request.fixturenames), (
        log.GetOutput()
    )


@pytest.fixture
def errors_expected():
    """Slicer logs a CLI module's failure as an error of its own."""


@pytest.fixture
def logic(entry):
    return entry.NonrigidAdaGradRegLogic()


@pytest.fixture(scope="session")
def widget(entry):
    return application.open_panel(entry)


@pytest.fixture
def ui(widget):
    widget.enter()
    yield widget.panel.ui
    widget.exit()


@pytest.fixture
def inputs(phantom):
    return nodes.add_case(phantom)


@pytest.fixture
def finish(widget):
    return lambda: application.run_events(lambda: widget.panel.job is None)


@pytest.fixture
def registered(ui, inputs, finish):
    nodes.choose(ui, inputs)
    ui.registerButton.click()
    finish()
    assert ui.statusLabel.text == ""
