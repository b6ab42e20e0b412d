"""A verdict lasts as long as what it was about, and no longer."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from vtk.util import numpy_support

import spoiling
from NonrigidAdaGradRegLib import transforms
from slicer_app import nodes
from slicer_app.application import run_events


def shown(ui):
    run_events()
    return ui.verdictLabel.text


def edit_voxel(volume, change=1):
    slicer.util.arrayFromVolume(volume)[3, 4, 5] += change
    slicer.util.arrayFromVolumeModified(volume)


def paint(contours):
    whole = contours.GetSegmentation()
    layer = whole.GetNthSegment(0).GetRepresentation("Binary labelmap")
    values = numpy_support.vtk_to_numpy(layer.GetPointData().GetScalars())
    values[np.flatnonzero(values)[:20]] = 0
    layer.Modified()


@pytest.fixture
def contoured(ui, phantom, inputs, finish):
    nodes.choose(ui, inputs)
    sides = {"fixed": phantom.fixed_lps, "moving": phantom.moving_lps}
    for side, points in sides.items():
        balls = {
            name: spoiling.ball(phantom.fixed, points[0], mm) for name, mm in [("A", 22), ("B", 30)]
        }
        getattr(ui, f"{side}SegmentationSelector").setCurrentNodeID(
            nodes.add_segmentation(balls).GetID()
        )
    ui.registerButton.click()
    finish()
    assert shown(ui) == "PASS"


@pytest.mark.parametrize("reopened", [False, True])
@pytest.mark.parametrize("what", ["fixed", "moving", "contour", "moved contour", "one knot"])
def test_an_edit_ends_the_verdict(ui, contoured, finish, tmp_path, what, reopened):
    if reopened:
        assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
        assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
        assert shown(ui) == "PASS"
    contours, transform = (
        ui.movingSegmentationSelector.currentNode(),
        ui.transformSelector.currentNode(),
    )
    if what == "contour":
        paint(contours)
    elif what == "moved contour":
        shift = nodes.add_transform(sitk.TranslationTransform(3, (0.5, 0, 0)))
        contours.SetAndObserveTransformNodeID(shift.GetID())
    elif what == "one knot":
        knots = transforms.numbers_of(transforms.parts_of(transform)[0])
        numpy_support.vtk_to_numpy(knots.GetPointData().GetScalars())[9000] += 0.5
        knots.Modified()
        transform.TransformModified()
    else:
        edit_voxel(getattr(ui, f"{what}VolumeSelector").currentNode())
    assert (shown(ui), ui.structuresTable.visible) == ("REVIEW", False)
    ui.checkButton.click()
    finish()
    assert (shown(ui), ui.structuresTable.visible) == ("PASS", True)


def test_undoing_an_edit_or_applying_the_result_keeps_the_verdict(ui, inputs, contoured):
    edit_voxel(inputs[1])
    assert shown(ui) == "REVIEW"
    edit_voxel(inputs[1], -1)
    for node in (inputs[1], inputs[3], ui.movingSegmentationSelector.currentNode()):
        node.SetAndObserveTransformNodeID(ui.transformSelector.currentNode().GetID())
    assert shown(ui) == "PASS"


def test_an_edit_during_the_run_is_not_covered_by_its_verdict(ui, logic, inputs):
    def edit_once(progress):
        if progress.fraction > 0.3 and not edits:
            edits.append(edit_voxel(inputs[1]))

    edits = []
    logic.register(*inputs, show=True, progress=edit_once)
    assert (len(edits), shown(ui)) == (1, "REVIEW")


def test_an_edit_ends_the_verdict_of_a_scene_from_before_fingerprints(ui):
    assert slicer.mrmlScene.ReadFromMRB(str(Path(__file__).parent / "stored/scene-2.mrb"), True)
    run_events()
    assert ui.doubtButton.enabled
    edit_voxel(ui.fixedVolumeSelector.currentNode())
    run_events()
    assert not ui.doubtButton.enabled
