"""Choices and results survive saving and reopening."""

import re
from pathlib import Path

import pytest
import slicer

from slicer_app import nodes
from slicer_app.application import run_events

STORED = Path(__file__).parent / "stored"


def on_screen(ui):
    run_events()
    table = ui.treTable
    return (
        [[table.item(r, c).text() for c in range(6)] for r in range(table.rowCount)],
        [
            box.currentText
            for box in (ui.fixedVolumeSelector, ui.movingLandmarksSelector, ui.presetControl)
        ],
        (
            ui.stiffnessValue.text,
            ui.transformBox.checked,
            ui.summaryLabel.text,
            ui.pairingLabel.text,
            ui.verdictLabel.text * ui.verdictLabel.visible,
            ui.reasonsLabel.text * ui.verdictLabel.visible,
        ),
        [button.enabled for button in (ui.fadeButton, ui.gridButton, ui.convergenceButton)],
    )


@pytest.mark.parametrize("keep_transform", [True, False])
def test_a_bundle_opens_as_it_was_saved(ui, inputs, finish, tmp_path, keep_transform):
    nodes.choose(ui, inputs)
    ui.presetControl.setCurrentIndex(ui.presetControl.findText("lung"))
    ui.stiffnessControl.value = -3
    ui.transformBox.checked = keep_transform
    ui.registerButton.click()
    finish()
    inputs[3].RemoveNthControlPoint(2)
    saved = on_screen(ui)
    assert saved[0][0][2] != ""
    assert "Block matching" in ui.reasonsLabel.text
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    assert on_screen(ui)[0] == []
    assert ui.presetControl.currentText == "general"
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert on_screen(ui) == saved
    assert nodes.count("Model") == 2
    ui.movingLandmarksSelector.currentNode().RemoveNthControlPoint(9)
    assert len(on_screen(ui)[0]) == 38


@pytest.mark.parametrize("version", ["5.10", "5.12"])
def test_a_hidden_transform_never_comes_back_as_the_identity(ui, inputs, finish, version):
    nodes.choose(ui, inputs)
    ui.transformBox.checked = False
    ui.registerButton.click()
    finish()
    scene, saved = slicer.mrmlScene, on_screen(ui)[0]
    for node in scene.GetNodesByClass("vtkMRMLStorableNode"):
        # As Base/QTGUI/qSlicerSaveDataDialog.cxx chooses what to write.
        if (
            not node.GetHideFromEditors()
            and node.GetSaveWithScene()
            and node.AddDefaultStorageNode()
            and (storage := node.GetStorageNode())
        ):
            name = f"{node.GetID()}.{storage.GetDefaultWriteFileExtension()}"
            storage.SetFileName(str(Path(slicer.app.temporaryPath) / name))
            assert storage.WriteData(node)
    scene.SetRootDirectory(slicer.app.temporaryPath)
    scene.SetURL(str(Path(slicer.app.temporaryPath) / "scene.mrml"))
    assert scene.Commit()
    if version == "5.10":  # It writes no file for a hidden node.
        path = Path(scene.GetURL())
        path.write_text(re.sub(r"storage:vtkMRMLTransformStorageNode\d+;", "", path.read_text()))
    assert scene.Connect()
    rows = on_screen(ui)[0]
    assert rows == saved if version == "5.12" else [row[2] for row in rows] == [""] * 40


@pytest.mark.parametrize("bundle", sorted(STORED.glob("*.mrb")), ids=lambda path: path.stem)
def test_every_released_scene_opens(ui, bundle):
    assert slicer.mrmlScene.ReadFromMRB(str(bundle), True)
    saved_mm = sorted(slicer.util.arrayFromTableColumn(slicer.util.getNode("TRE"), "After (mm)"))
    rows, choices, _, enabled = on_screen(ui)
    assert sorted(float(row[2]) for row in rows) == pytest.approx(saved_mm, abs=0.006)
    assert choices == ["Fixed CT", "Moving", "lung"]
    assert all(enabled)
    assert ui.doubtButton.enabled == (bundle.stem != "scene-1")
