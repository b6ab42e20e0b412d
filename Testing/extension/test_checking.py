"""The verdict, and what corrects a result, on real nodes."""

import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
import vtk

import adagradreg
import spoiling
from adagradreg.core.transforms import map_points
from cases import centre_of, displaced
from slicer_app import nodes
from slicer_app.application import run_events


def test_the_verdict_follows_a_landmark_and_leads_to_it(ui, inputs, registered, four_up):
    assert ui.verdictLabel.text == "PASS"
    x, y, z = inputs[3].GetNthControlPointPosition(5)
    inputs[3].SetNthControlPointPosition(5, x + 30, y, z)
    run_events()
    assert (ui.verdictLabel.text, ui.treTable.item(0, 0).text()) == ("REVIEW", "Fixed-6 (suspect)")
    ui.showPlaceButton.click()
    height = inputs[2].GetNthControlPointPosition(5)[2]
    assert four_up.slices[0].node.GetSliceOffset() == pytest.approx(height, abs=0.01)
    box = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    box.SetCenter(inputs[2].GetNthControlPointPosition(30))
    box.SetSize(30, 30, 30)
    ui.focusSelector.setCurrentNodeID(box.GetID())
    run_events()
    assert ui.verdictLabel.text == "PASS within the box"
    box.SetCenter(inputs[2].GetNthControlPointPosition(5))
    run_events()
    assert not ui.verdictLabel.text.startswith("PASS")


@pytest.mark.parametrize("change", ["invert", "move a volume", "choose another"])
def test_a_pass_does_not_outlive_what_it_was_about(ui, phantom, inputs, registered, change):
    ui.fixedLandmarksSelector.setCurrentNodeID("")
    if change == "invert":
        ui.transformSelector.currentNode().Inverse()
    elif change == "move a volume":
        shift = nodes.add_transform(sitk.TranslationTransform(3, (9, 0, 0)))
        inputs[1].SetAndObserveTransformNodeID(shift.GetID())
    else:
        ui.movingVolumeSelector.setCurrentNodeID(nodes.add_volume(phantom.moving, "Other").GetID())
    run_events()
    assert (ui.verdictLabel.text, ui.doubtButton.enabled) == ("REVIEW", False)
    assert "not been compared" in ui.reasonsLabel.text


def test_check_judges_another_programs_transform_and_the_contours(
    ui, phantom, result, inputs, finish
):
    nodes.choose(ui, inputs[:2])
    for side, image, points in [
        ("fixed", phantom.fixed, phantom.fixed_lps),
        ("moving", phantom.moving, phantom.moving_lps),
    ]:
        node = nodes.add_segmentation({"Tumour": spoiling.ball(image, points[0], 22)})
        getattr(ui, f"{side}SegmentationSelector").setCurrentNodeID(node.GetID())
    field = sitk.DisplacementFieldTransform(result.displacement_field())
    for transform, passes in [(field, True), (sitk.TranslationTransform(3, (12, 0, 0)), False)]:
        ui.transformSelector.setCurrentNodeID(nodes.add_transform(transform).GetID())
        ui.checkButton.click()
        finish()
        assert (ui.statusLabel.text, ui.verdictLabel.text == "PASS") == ("", passes)
        assert ui.structuresTable.item(0, 0).text() == "Tumour"
        assert (float(ui.structuresTable.item(0, 1).text()) > 0.85) == passes


def test_a_guide_from_two_clicks_is_met_by_refine(ui, inputs, registered, four_up, finish):
    view, first = four_up.slices[0], ui.transformSelector.currentNode()
    ui.addGuideButton.click()
    for pixel in [(200, 200), (208, 200)]:
        view.click(pixel)
        run_events()
    ui.refineButton.click()
    finish()
    refined = ui.transformSelector.currentNode()
    own, other = (
        s.currentNode().GetNthControlPointPosition(0)
        for s in (ui.fixedGuidesSelector, ui.movingGuidesSelector)
    )
    misses = [
        np.linalg.norm(np.subtract(t.GetTransformFromParent().TransformPoint(own), other))
        for t in (first, refined)
    ]
    assert misses[1] < 1 < 4 < misses[0]


def test_landmarks_that_also_guide_are_marked(logic, inputs):
    outcome = logic.register(*inputs, fixedGuides=inputs[2], movingGuides=inputs[3], quality="fast")
    assert outcome.table.GetCellText(0, 6) == "not independent"
    assert "no independent pair" in str(outcome.verdict)


@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize("curved", [False, True])
def test_an_initial_transform_counts_once_also_if_it_is_applied(
    logic, phantom, result, applied, curved
):
    motion = sitk.Euler3DTransform(centre_of(phantom.moving), np.pi, 0, 0, (90, 0, 0))
    fixed, moving = (
        nodes.add_volume(phantom.fixed, "F"),
        nodes.add_volume(displaced(phantom.moving, motion), "M"),
    )
    lists = (
        nodes.add_points(phantom.fixed_lps, "F"),
        nodes.add_points(map_points(motion, phantom.moving_lps), "M"),
    )
    initial = nodes.add_transform(motion)
    if curved:
        initial = logic.register(fixed, moving, initial=initial, quality="fast").transform
    if applied:
        for node in (moving, lists[1]):
            node.SetAndObserveTransformNodeID(initial.GetID())
    outcome = logic.register(fixed, moving, *lists, initial=initial)
    assert outcome.tre.after.mean < result.tre().after.mean + 0.15
    assert outcome.verdict.status == "pass", outcome.verdict.findings()


@pytest.mark.parametrize("kind", ["segment", "label", "box"])
def test_a_mask_acts_as_its_file_does_in_the_engine(logic, phantom, inputs, tmp_path, kind):
    balls = {
        name: spoiling.ball(phantom.fixed, phantom.fixed_lps[n], 50) for n, name in enumerate("AB")
    }
    if kind == "segment":
        mask = nodes.add_segmentation(balls), "b"
        file = f"{nodes.save(mask[0], tmp_path / 'mask.seg.nrrd')}#B"
    elif kind == "label":
        mask = nodes.add_labels(sitk.Maximum(balls["A"], balls["B"] * 2), "Labels"), 2
        file = f"{nodes.save(mask[0], tmp_path / 'mask.nrrd')}#2"
    else:
        mask, turn = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode"), vtk.vtkTransform()
        mask.SetCenter(phantom.fixed_lps[1] * nodes.SIGNS)
        mask.SetSize(70, 120, 90)
        turn.RotateWXYZ(20, 1, 2, 3)
        mask.ApplyTransform(turn)
        file = nodes.save(mask, tmp_path / "mask.mrk.json")
    shift = logic.register(*inputs[:2], fixedMask=mask, stage="rigid").record.linear.shift_lps_mm
    masked, whole = (
        adagradreg.register(
            phantom.fixed, phantom.moving, fixed_mask=m, stage="rigid"
        ).record.linear.shift_lps_mm
        for m in (file, None)
    )
    np.testing.assert_allclose(shift, masked, atol=0.05)
    assert np.abs(np.subtract(masked, whole)).max() > 0.5


def test_a_segment_is_chosen_in_the_panel(ui, phantom, inputs, registered):
    balls = {
        name: spoiling.ball(phantom.fixed, phantom.fixed_lps[n], 30) for n, name in enumerate("AB")
    }
    contours = nodes.add_segmentation(balls)
    ui.focusSelector.setCurrentNodeID(contours.GetID())
    ui.focusPartBox.setCurrentIndex(2)
    run_events()
    assert ui.verdictLabel.text == "PASS within B"
    contours.GetSegmentation().RemoveSegment(contours.GetSegmentation().GetNthSegmentID(1))
    run_events()
    assert ui.verdictLabel.text == "REVIEW"
    assert "does not exist" in ui.reasonsLabel.text


def test_the_saved_report_field_and_inverse(ui, phantom, registered, finish, tmp_path, monkeypatch):
    class Dialog:
        @staticmethod
        def getSaveFileName(_parent, _title, name, _filter):
            return str(tmp_path / name)

    monkeypatch.setattr(qt, "QFileDialog", Dialog)
    for button in (ui.reportButton, ui.fieldButton, ui.inverseButton):
        button.click()
        finish()
        assert ui.statusLabel.text == ""
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ">PASS<" in page
    assert "Moving CT" not in page
    points = np.random.default_rng(0).normal(phantom.fixed_lps, 4, (20, 40, 3)).reshape(-1, 3)
    there = nodes.mapped_lps(ui.transformSelector.currentNode().GetTransformFromParent(), points)
    for name, start, end in [("displacement.nrrd", points, there), ("inverse.h5", there, points)]:
        node = slicer.modules.transforms.logic().AddTransform(
            str(tmp_path / name), slicer.mrmlScene
        )
        gaps = nodes.mapped_lps(node.GetTransformFromParent(), start) - end
        assert np.linalg.norm(gaps, axis=1).max() < 0.2
