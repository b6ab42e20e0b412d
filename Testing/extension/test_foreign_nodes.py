"""Other programs' transforms as nodes, with Slicer's own evaluation as the oracle."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import spoiling
from adagradreg import InputError, RegistrationError
from adagradreg.core.geometry import Grid
from adagradreg.files.images import image_on
from NonrigidAdaGradRegLib.worker_client import WorkerClient
from slicer_app import nodes


def b_spline(image, shift_mm, sd_mm=2):
    """As elastix and ITK make them: it covers the image exactly, and moves at its border."""
    spline = sitk.BSplineTransformInitializer(image, (12, 12, 12))
    numbers = np.random.default_rng(0).normal(0, sd_mm, (3, 15**3)) + np.reshape(shift_mm, (3, 1))
    spline.SetParameters(numbers.ravel().tolist())
    return spline


def test_carrying_through_another_programs_b_spline_is_exact_both_ways(logic, phantom):
    grid, shift = Grid.of(phantom.fixed), np.array([45, -30, 50.0])
    ramp = image_on(grid, grid.points_lps()[:, 2].reshape(grid.size[::-1]).astype(np.float32) + 500)
    moving = sitk.Image(phantom.moving)
    moving.SetOrigin((shift + moving.GetOrigin()).tolist())
    own, other = nodes.add_volume(ramp, "F"), nodes.add_volume(moving, "M")
    node = nodes.add_transform(b_spline(phantom.fixed, shift))
    inner = grid.part((slice(3, -3),) * 3).points_lps()[::499]
    there = nodes.mapped_lps(node.GetTransformFromParent(), inner)
    for start, to, volume, end in [(inner, "moving", other, there), (there, "fixed", own, inner)]:
        carried = logic.apply(node, nodes.add_points(start, "P"), to=to, grid=volume)
        found = slicer.util.arrayFromMarkupsControlPoints(carried) * nodes.SIGNS
        np.testing.assert_allclose(found, end, atol=0.02)
    carried = nodes.image_of(logic.apply(node, own, to="moving", grid=other, kind="dose"))
    shown = Grid.of(moving).contains(there, -4)
    values = [carried.EvaluateAtPhysicalPoint(point) for point in there[shown].tolist()]
    np.testing.assert_allclose(values, inner[shown, 2] + 500, atol=0.3)


def test_a_b_spline_that_folds_is_not_inverted(logic, phantom, inputs):
    node = nodes.add_transform(b_spline(phantom.fixed, [0, 0, 0], sd_mm=30))
    assert logic.apply(node, inputs[1], grid=inputs[0])
    with pytest.raises(RegistrationError, match="folds"):
        logic.apply(node, inputs[0], to="moving", grid=inputs[1])


@pytest.mark.parametrize("parent", [None, "linear", "curved"])
def test_check_finds_a_fold_of_one_cell(logic, phantom, inputs, parent):
    grid = Grid((300, 40, 40), (1, 1, 1), (-150, -20, -20), Grid.of(phantom.fixed).direction)
    vectors = np.zeros((40, 40, 300, 3))
    # Under a curved parent, it is sampled as finely as the image's voxels of 4 mm.
    vectors[(slice(18, 23),) * 2 + (slice(148, 153),) if parent == "curved" else (20, 20, 150)] = (
        (9, 0, 0) if parent == "curved" else (1.5, 0, 0)
    )
    node = nodes.add_transform(sitk.DisplacementFieldTransform(image_on(grid, vectors)))
    if parent is not None:
        other = sitk.TranslationTransform(3, (1, 0, 0))
        other = b_spline(phantom.fixed, [0, 0, 0], 0.1) if parent == "curved" else other
        nodes.add_transform(other).SetAndObserveTransformNodeID(node.GetID())
        node = next(
            n
            for n in slicer.util.getNodesByClass("vtkMRMLTransformNode")
            if n.GetParentTransformNode()
        )
    assert "The transform folds" in str(logic.check(*inputs[:2], node))


def test_a_fields_jacobian_and_inverse(logic, phantom, result, inputs, tmp_path):
    node = nodes.add_transform(sitk.DisplacementFieldTransform(result.displacement_field()))
    assert logic.check(*inputs[:2], node).status == "pass"
    found = slicer.util.arrayFromVolume(logic.showMap(node, "jacobian"))
    assert np.abs(found - sitk.GetArrayFromImage(result.jacobian_map())).mean() < 0.01
    logic.export(node, "inverse", tmp_path / "inverse.h5")
    inverse = sitk.ReadTransform(tmp_path / "inverse.h5")
    there = nodes.mapped_lps(node.GetTransformFromParent(), phantom.fixed_lps)
    back = [inverse.TransformPoint(point) for point in there.tolist()]
    np.testing.assert_allclose(back, phantom.fixed_lps, atol=0.3)


def test_what_misses_the_scan_or_has_no_clear_kind_is_refused(
    ui, logic, inputs, registered, finish
):
    transform = ui.transformSelector.currentNode()
    dose = sitk.GaussianSource(
        sitk.sitkFloat32, [60] * 3, [90] * 3, [0] * 3, 40, [-60] * 3, [2] * 3
    )
    ui.carriedSelector.setCurrentNodeID(
        nodes.add_volume(sitk.Cast(dose, sitk.sitkUInt8), "D").GetID()
    )
    for kind, complaint in [(0, "choose its kind"), (2, "")]:
        ui.kindBox.setCurrentIndex(kind)
        ui.carryButton.click()
        finish()
        assert ui.statusLabel.text.rstrip(".").endswith(complaint)
    ui.kindBox.setCurrentIndex(0)
    assert slicer.util.arrayFromVolume(slicer.util.getNode("D on fixed")).max() > 30
    dose.SetOrigin((0, 0, 1000))
    for node in (
        nodes.add_volume(dose, "Far"),
        nodes.add_segmentation({"A": spoiling.ball(dose, (60, 60, 1060), 20)}),
    ):
        with pytest.raises(InputError, match="wholly outside"):
            logic.apply(transform, node)


def test_device_cpu_holds_for_all_that_follows(logic, inputs, tmp_path, monkeypatch):
    def request(worker, kind, values, receive, real=WorkerClient.request):
        devices[kind] = values.get("device") or values["settings"]["device"]
        return real(worker, kind, values, receive)

    devices = {}
    logic.session.worker.stop()
    monkeypatch.setattr(WorkerClient, "request", request)
    transform = logic.register(*inputs, device="cpu", quality="fast").transform
    logic.apply(transform, inputs[1])
    for name in ("jacobian", "difference"):
        logic.showMap(transform, name)
    logic.export(transform, "inverse", tmp_path / "inverse.h5")
    assert devices == dict.fromkeys(["register", "carry", "jacobian", "blend", "export"], "cpu")
    assert logic.session.worker.details["device"] is None
