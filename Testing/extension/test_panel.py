"""The real `.ui` file under PythonQt: choices, running, and what can go wrong meanwhile."""

import os
import signal

import pytest
import qt
import slicer

from adagradreg.core.settings import DEFAULTS, SPECS
from slicer_app import application, nodes
from slicer_app.application import run_events


def node_ids():
    return [node.GetID() for node in slicer.mrmlScene.GetNodes()]


def pick(box, text):
    box.setCurrentIndex(box.findText(text))


def test_every_setting_has_a_control_and_every_control_a_tooltip(ui):
    assert all(hasattr(ui, f"{name}Control") for name in SPECS)
    kinds = (
        "QAbstractButton",
        "QComboBox",
        "QAbstractSpinBox",
        "QSlider",
        "QTableWidget",
        "QListWidget",
    )
    controls = {n: w for n, w in vars(ui).items() if any(map(w.inherits, kinds))}
    assert len(controls) > 30
    assert [name for name, control in controls.items() if not control.toolTip] == []
    assert ui.advancedSection.collapsed
    assert ui.deviceControl.parent() == ui.advancedSection


def test_a_disabled_register_button_says_what_is_missing(ui, inputs):
    def says(text):
        return (
            not ui.registerButton.enabled
            and text in ui.statusLabel.text
            and text in ui.registerButton.toolTip
        )

    assert says("a fixed and a moving volume")
    nodes.choose(ui, inputs[:1])
    assert says("a moving volume")
    nodes.choose(ui, [inputs[0]] * 2)
    assert says("two different")
    nodes.choose(ui, inputs[:3])
    assert ui.registerButton.enabled
    ui.window_lowControl.value = 500
    assert says("must be below")
    ui.window_lowControl.value = -900
    ui.transformBox.checked = ui.volumeBox.checked = False
    assert says("at least one output")


def test_the_device_is_shown_and_a_missing_gpu_is_explained(ui, logic, widget, inputs):
    # A worker that a script has started has not looked for a GPU.
    logic.session.worker.stop()
    widget.enter()
    run_events(lambda: ui.deviceLabel.text != "checking...")
    if logic.session.worker.details["device"] != "cpu":
        pytest.skip("there is a GPU")
    nodes.choose(ui, inputs)
    assert ui.deviceLabel.text == "CPU"
    pick(ui.deviceControl, "cuda")
    assert not ui.registerButton.enabled
    assert "No working GPU" in ui.statusLabel.text


def test_the_controls_reach_the_engine(ui, inputs, widget, finish):
    nodes.choose(ui, inputs)
    pick(ui.qualityControl, "fast")
    pick(ui.presetControl, "lung")
    pick(ui.metricControl, "lcc2")
    ui.stiffnessControl.value = 3
    ui.early_stoppingControl.checked = False
    assert (ui.window_lowControl.value, ui.stiffnessValue.text) == (-920, "2")
    ui.registerButton.click()
    job = widget.panel.job
    finish()
    changed = {k: v for k, v in vars(job.result.record.settings).items() if v != DEFAULTS[k]}
    assert changed == {
        "preset": "lung",
        "quality": "fast",
        "metric": "lcc2",
        "stiffness": 2,
        "early_stopping": False,
        "window_low": -920,
        "window_high": -100,
    }


def test_a_preset_file_outlives_the_file_and_a_faulty_one_is_explained(
    ui, logic, tmp_path, monkeypatch
):
    path = tmp_path / "ours.toml"
    monkeypatch.setattr(
        qt, "QFileDialog", type("Dialog", (), {"getOpenFileName": lambda *_: str(path)})
    )
    path.write_text("stifness = 3")
    pick(ui.presetControl, "From a file...")
    assert ui.presetControl.currentText == "general"
    assert "did you mean" in ui.statusLabel.text
    path.write_text("stiffness = 3")
    pick(ui.presetControl, "From a file...")
    path.unlink()
    assert (ui.presetControl.currentText, ui.stiffnessValue.text) == ("ours.toml", "3")
    assert logic.session.parameters.engine_settings()["stiffness"] == 3


def test_register_names_its_outputs_and_shows_them(ui, inputs, registered, four_up):
    layers = four_up.slices[0].layers
    assert layers.GetBackgroundVolumeID() == inputs[0].GetID()
    assert layers.GetForegroundVolumeID() == slicer.util.getNode("Moving CT warped").GetID()
    assert ui.transformSelector.currentNode().GetName() == "Moving CT to Fixed CT"
    assert "Registered in" in ui.summaryLabel.text
    assert not ui.cancelButton.visible


def run_until_level(ui, inputs):
    nodes.choose(ui, inputs)
    run_events()
    before = node_ids()
    ui.registerButton.click()
    assert not ui.registerButton.enabled
    run_events(lambda: "Level" in ui.progressBar.format)
    assert ui.progressBar.visible
    return before


def assert_the_next_run_works(ui, inputs, finish):
    nodes.choose(ui, inputs)
    ui.registerButton.click()
    finish()
    assert ui.statusLabel.text == ""
    assert float(ui.statisticsTable.item(1, 0).text()) < 1.3


def test_cancel_is_immediate_and_leaves_the_scene_as_it_was(ui, inputs, logic, finish):
    before, worker = run_until_level(ui, inputs), logic.session.worker.process.processId()
    ui.cancelButton.click()
    assert ui.registerButton.enabled
    assert "cancelled" in ui.statusLabel.text
    assert node_ids() == before
    assert_the_next_run_works(ui, inputs, finish)
    assert nodes.count("Transform") == 1
    assert logic.session.worker.process.processId() == worker


def test_a_worker_that_dies_is_reported_and_replaced(ui, inputs, logic, finish):
    before = run_until_level(ui, inputs)
    os.kill(logic.session.worker.process.processId(), signal.SIGKILL)
    finish()
    assert "ended unexpectedly" in ui.statusLabel.text
    assert node_ids() == before
    assert_the_next_run_works(ui, inputs, finish)


def test_a_worker_that_dies_while_loading_is_replaced_too(ui, inputs, logic, finish):
    worker = logic.session.worker
    worker.stop()
    worker.start()
    os.kill(worker.process.processId(), signal.SIGKILL)
    run_events(lambda: "ended while loading" in ui.statusLabel.text)
    assert_the_next_run_works(ui, inputs, finish)


def test_deleting_an_input_in_mid_run_stops_it(ui, inputs, phantom, finish):
    run_until_level(ui, inputs)
    slicer.mrmlScene.RemoveNode(inputs[1])
    assert "was deleted" in ui.statusLabel.text
    assert ui.movingVolumeSelector.currentNode() is None
    assert_the_next_run_works(ui, [inputs[0], nodes.add_volume(phantom.moving, "Again")], finish)


def test_deleting_landmarks_in_mid_run_loses_only_the_tre(ui, inputs, finish):
    run_until_level(ui, inputs)
    slicer.mrmlScene.RemoveNode(inputs[2])
    finish()
    assert ui.transformSelector.currentNode() is not None
    assert ui.fixedLandmarksSelector.currentNode() is None
    assert ui.treTable.rowCount == 0


def test_closing_the_scene_in_mid_run_stops_it(ui, inputs, phantom, finish):
    run_until_level(ui, inputs)
    slicer.mrmlScene.Clear()
    assert "scene was closed" in ui.statusLabel.text
    assert_the_next_run_works(ui, nodes.add_case(phantom), finish)
    assert nodes.count("Transform") == 1


def test_the_demo_button_fills_the_inputs(ui, finish):
    ui.demoButton.click()
    finish()
    assert ui.registerButton.enabled
    assert ui.pairingLabel.text == "Pairs: 40, matched by name."


def test_a_panel_that_was_cleaned_up_no_longer_listens(entry, logic, inputs):
    other = application.open_panel(entry)
    old_ui = other.panel.ui
    other.cleanup()
    nodes.choose(old_ui, inputs)
    assert logic.getParameterNode().GetNodeReference("FixedVolume") is None
    assert logic.session.worker.process.processId() == 0
