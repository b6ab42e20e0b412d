"""The logic and the real worker, on real scenes."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import adagradreg
import distortions
from adagradreg.core.transforms import map_points
from cases import centre_of, displaced, landmark_case
from slicer_app import nodes

voxels = sitk.GetArrayFromImage


def around(image, margin, count=2000):
    """Return points in and around an image."""
    index = np.random.default_rng(0).uniform(-margin, 1 + margin, (count, 3)) * image.GetSize()
    return np.array([image.TransformContinuousIndexToPhysicalPoint(i) for i in index.tolist()])


def round_trip_mm(node, points_lps):
    there = nodes.mapped_lps(node.GetTransformFromParent(), points_lps)
    return np.linalg.norm(nodes.mapped_lps(node.GetTransformToParent(), there) - points_lps, axis=1)


@pytest.mark.parametrize("stage", ["deformable", "rigid"])
def test_the_nodes_reproduce_the_engine_everywhere(logic, phantom, stage):
    case = distortions.oblique(distortions.reordered(phantom))
    inputs = nodes.add_case(case)
    outcome = logic.register(*inputs, stage=stage)
    fixed, moving = map(nodes.image_of, inputs[:2])
    expected = adagradreg.register(fixed, moving, stage=stage)
    points = around(fixed, margin=0.6)
    found = nodes.mapped_lps(outcome.transform.GetTransformFromParent(), points)
    np.testing.assert_allclose(found, map_points(expected.transform, points), atol=0.01)
    assert round_trip_mm(outcome.transform, points).max() < 0.01
    assert bool(outcome.transform.IsLinear()) == (stage == "rigid")
    assert outcome.tre.after.mean == pytest.approx(case.score(expected.transform), abs=1e-3)
    assert outcome.table.GetNumberOfRows() == 40

    warped = nodes.image_of(outcome.volume)
    assert warped.GetPixelID() == sitk.sitkInt16
    assert np.abs(voxels(warped - expected.warped)).mean() < 0.01
    for role, node in [
        ("spatialRegistrationFixed", inputs[0]),
        ("spatialRegistrationMoving", inputs[1]),
    ]:
        assert outcome.transform.GetNodeReference(role) is node


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.real(n)) for n in ("liver-1", "lung-4")]
)
def test_slicers_inverse_holds_with_large_motion_at_the_edge(logic, name):
    case = landmark_case(name)
    outcome = logic.register(*nodes.add_case(case))
    assert round_trip_mm(outcome.transform, around(case.fixed, 0.3, 20_000)).max() < 0.05


def test_the_transform_applied_in_slicer_gives_the_warped_volume(logic, inputs):
    outcome = logic.register(*inputs[:2])
    inputs[1].SetAndObserveTransformNodeID(outcome.transform.GetID())
    applied = slicer.vtkSlicerVolumesLogic.ResampleVolumeToReferenceVolume(inputs[1], inputs[0])
    difference = slicer.util.arrayFromVolume(applied) - slicer.util.arrayFromVolume(outcome.volume)
    assert np.abs(difference[12:-12, 3:-3, 3:-3]).max() <= 1


def test_inputs_are_never_modified(logic, inputs, phantom):
    before = [node.GetMTime() for node in inputs]
    logic.register(*inputs, quality="fast")
    assert [node.GetMTime() for node in inputs] == before
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(inputs[1]), voxels(phantom.moving))


@pytest.mark.parametrize("wanted", ["Transform", "Volume"])
def test_either_output_can_be_left_out(logic, inputs, wanted):
    options = {"createTransform": False, "createVolume": False, f"create{wanted}": True}
    outcome = logic.register(*inputs, quality="fast", **options)
    assert (bool(outcome.transform), bool(outcome.volume)) == (
        wanted == "Transform",
        wanted == "Volume",
    )
    assert nodes.count("Transform") == (wanted == "Transform")
    assert nodes.count("ScalarVolume") == 2 + (wanted == "Volume")
    assert outcome.tre.after.mean < 2.5


def parent_of_kind(kind, image):
    if kind == "rigid":
        return sitk.Euler3DTransform(centre_of(image), 0.2, -0.1, 0.3, (30, -20, 50))
    if kind == "sheared":
        return sitk.AffineTransform([1, 0, 0, 0, 1, 0.25, 0, 0, 1.05], (5, 0, 0))
    spline = sitk.BSplineTransformInitializer(
        sitk.ConstantPad(image, [40] * 3, [40] * 3), (4, 4, 4)
    )
    spline.SetParameters(
        np.random.default_rng(1).normal(0, 15, len(spline.GetParameters())).tolist()
    )
    return spline


@pytest.mark.parametrize("kind", ["rigid", "sheared", "deformed"])
@pytest.mark.parametrize("side", [0, 1], ids=["fixed", "moving"])
def test_inputs_register_where_their_parent_transforms_show_them(
    logic, inputs, phantom, kind, side
):
    parent = nodes.add_transform(parent_of_kind(kind, phantom.fixed))
    for node in inputs[side::2]:
        node.SetAndObserveTransformNodeID(parent.GetID())
    outcome = logic.register(*inputs)
    seen = [
        slicer.util.arrayFromMarkupsControlPoints(n, world=True) * nodes.SIGNS for n in inputs[2:]
    ]
    assert (
        np.linalg.norm(seen[side] - (phantom.fixed_lps, phantom.moving_lps)[side], axis=1).mean()
        > 3
    )
    mapped = nodes.mapped_lps(outcome.transform.GetTransformFromParent(), seen[0])
    assert outcome.tre.after.mean == pytest.approx(np.linalg.norm(mapped - seen[1], axis=1).mean())
    assert outcome.tre.after.mean < 1.5
    assert (
        outcome.transform.GetParentTransformNode()
        is outcome.volume.GetParentTransformNode()
        is None
    )


def test_applying_the_result_to_the_moving_landmarks_does_not_count_it_twice(logic, inputs):
    outcome = logic.register(*inputs, quality="fast")
    inputs[3].SetAndObserveTransformNodeID(outcome.transform.GetID())
    again = logic.computeTre(*inputs[2:], outcome.transform)
    np.testing.assert_allclose(again.residuals_lps, outcome.tre.residuals_lps, atol=1e-9)


def test_another_tools_transform_is_measured(logic, inputs, phantom):
    theirs = parent_of_kind("deformed", phantom.fixed)
    tre = logic.computeTre(*inputs[2:], nodes.add_transform(theirs))
    np.testing.assert_allclose(tre.after.distances, phantom.errors(theirs), atol=1e-6)
    assert tre.pairs.paired_by == "number"


def test_the_warped_volume_keeps_units_and_window(logic, inputs):
    units = slicer.vtkCodedEntry()
    units.SetValueSchemeMeaning("[hnsf'U]", "UCUM", "Hounsfield unit")
    inputs[1].SetVoxelValueUnits(units)
    inputs[1].GetDisplayNode().AutoWindowLevelOff()
    inputs[1].GetDisplayNode().SetWindowLevel(1400, -500)
    volume = logic.register(*inputs[:2], stage="rigid").volume
    assert volume.GetVoxelValueUnits().GetCodeValue() == "[hnsf'U]"
    assert (volume.GetDisplayNode().GetWindow(), volume.GetDisplayNode().GetLevel()) == (1400, -500)


def test_failures_raise_and_leave_the_scene_alone(logic, inputs, phantom):
    flat = nodes.add_volume(displaced(phantom.fixed * 0, sitk.Euler3DTransform()), "Flat")
    empty = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    unrelated = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    count = slicer.mrmlScene.GetNumberOfNodes()
    for arguments, options, message in [
        ((inputs[0], flat), {}, "same value everywhere"),
        ((empty, inputs[1]), {}, "fixed volume is empty"),
        ((inputs[0], inputs[2]), {}, "moving volume is not a volume"),
        ((inputs[0], inputs[0]), {}, "two different"),
        (inputs[:3], {}, "give both"),
        ((*inputs[:3], unrelated), {}, "cannot be paired"),
        (inputs, {"stifness": 2}, "did you mean"),
        (inputs, {"createTransform": False, "createVolume": False}, "at least one output"),
    ]:
        with pytest.raises(adagradreg.InputError, match=message):
            logic.register(*arguments, **options)
    with pytest.raises(ZeroDivisionError):
        logic.register(*inputs, progress=lambda _: 1 / 0)
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_a_preset_file_and_progress_reach_the_worker(logic, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text('quality = "fast"')
    seen = []
    settings = logic.register(*inputs, preset="mine.toml", progress=seen.append).record.settings
    assert (settings.preset, settings.quality) == ("mine.toml", "fast")
    assert "Level 4 of 4" in {progress.message for progress in seen}


def test_the_self_test_passes(entry):
    test = entry.NonrigidAdaGradRegTest()
    test.runTest()
    assert "passed" in test.displayed
