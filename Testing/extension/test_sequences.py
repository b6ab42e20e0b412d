import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import adagradreg
import spoiling
from adagradreg.files.phases import as_phases
from slicer_app import nodes
from slicer_app.application import run_events


def as_sequence(name, made):
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
    for number, node in enumerate(made):
        sequence.SetDataNodeAtValue(node, str(25 * number))
        slicer.mrmlScene.RemoveNode(node)
    return sequence


@pytest.fixture
def scene(breathing):
    phases, points = breathing
    return (
        nodes.add_volume(phases[0], "Reference"),
        as_sequence("4D", [nodes.add_volume(phase, "Phase") for phase in phases]),
        nodes.add_points(points[0], "P"),
        as_sequence("Points", [nodes.add_points(found, "P") for found in points]),
    )


def played(sequence, number):
    logic = slicer.modules.sequences.logic()
    browser = logic.GetFirstBrowserNodeForSequenceNode(sequence)
    browser.SetSelectedItemNumber(number)
    logic.UpdateProxyNodesFromSequences(browser)
    return browser.GetProxyNode(sequence)


def test_the_panel_takes_a_sequence_and_its_outputs_play(ui, scene, breathing, finish, tmp_path):
    phases, points = breathing
    nodes.choose(ui, scene[:3])
    ui.phaseLandmarksSelector.setCurrentNodeID(scene[3].GetID())
    contour = nodes.add_segmentation({"GTV": spoiling.ball(phases[0], points[0][0], 16)})
    ui.contourSelector.setCurrentNodeID(contour.GetID())
    ui.registerButton.click()
    finish()
    assert (ui.statusLabel.text, ui.phaseVerdictLabel.text, ui.treSection.visible) == (
        "",
        "PASS",
        False,
    )
    assert [ui.phaseTable.item(2, column).text() for column in range(3)] == ["50", "pass", "10.77"]
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    found = {n.GetName(): n for n in slicer.util.getNodesByClass("vtkMRMLSequenceNode")}
    for number in (2, 0, 1):
        transform = played(found["4D transforms"], number).GetTransformFromParent()
        assert np.abs(nodes.mapped_lps(transform, points[0]) - points[number]).mean() < 0.5
        still = slicer.util.arrayFromVolume(played(found["4D compensated"], number))
        after, before = (
            np.abs(voxels - sitk.GetArrayFromImage(phases[0]))[4:-4].mean()
            for voxels in (still, sitk.GetArrayFromImage(phases[number]))
        )
        assert after <= 0.7 * before
        centre_ras = played(found["4D contours"], number).GetSegmentCenterRAS("Segment_1")
        np.testing.assert_allclose(centre_ras * nodes.SIGNS, points[number][0], atol=4)
    assert slicer.util.getNode("ITV").GetSegmentation().GetNthSegment(0).GetName() == "ITV of GTV"
    spans = slicer.util.arrayFromTableColumn(slicer.util.getNode("Amplitudes"), "Amplitude (mm)")
    assert spans.mean() == pytest.approx(10.77, abs=1)


def test_transforms_go_the_other_way(logic, scene, breathing):
    outcome = logic.registerSequence(*scene, direction="from-reference", createVolume=False)
    moves = played(outcome.transforms, 2).GetTransformToParent()
    assert np.abs(nodes.mapped_lps(moves, breathing[1][0]) - breathing[1][2]).mean() < 0.5


def test_slicer_and_the_command_read_each_others_sequences(logic, scene, breathing, tmp_path):
    storage = slicer.vtkMRMLVolumeSequenceStorageNode()
    storage.SetFileName(str(tmp_path / "in.seq.nrrd"))
    assert storage.WriteData(scene[1])
    volumes, names = as_phases(tmp_path / "in.seq.nrrd")
    assert (names, sitk.Hash(volumes[2])) == (["0", "25", "50", "75"], sitk.Hash(breathing[0][2]))
    found = adagradreg.sequence(tmp_path / "in.seq.nrrd", "50", quality="fast")
    found.save(tmp_path / "out")
    storage.SetFileName(str(tmp_path / "out" / "compensated.seq.nrrd"))
    still = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode")
    assert storage.ReadData(still)
    own = nodes.image_of(still.GetDataNodeAtValue("75"))
    assert (sitk.Hash(own), own.GetOrigin()) == (
        sitk.Hash(found.results[3].warped),
        volumes[0].GetOrigin(),
    )
    transform = played(logic.loadSequence(tmp_path / "out"), 0).GetTransformFromParent()
    assert np.abs(nodes.mapped_lps(transform, breathing[1][2]) - breathing[1][0]).mean() < 0.7


def test_a_sequences_verdicts_keep_to_the_focus(logic, scene, breathing):
    phases, points = breathing
    focus = nodes.add_segmentation({"GTV": spoiling.ball(phases[0], points[0][0], 30)})
    outcome = logic.registerSequence(*scene, focus=focus, quality="fast")
    assert {verdict.limited_to for verdict in outcome.verdicts} == {"GTV"}


def test_a_sequences_verdict_outlasts_playing_but_not_an_edit(ui, scene, finish):
    nodes.choose(ui, scene[:2])
    ui.registerButton.click()
    finish()
    played(scene[1], 2)
    run_events()
    assert ui.phaseVerdictLabel.text == "PASS"
    scene[1].SetDataNodeAtValue(scene[0], "25")
    run_events()
    assert (ui.phaseVerdictLabel.text, ui.phaseTable.item(1, 1).text()) == ("REVIEW", "review")
