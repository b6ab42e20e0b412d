"""Carried nodes, and carried files as Slicer reads them."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

import spoiling
from slicer_app import nodes


@pytest.fixture
def transform(logic, result, inputs):
    node = nodes.add_transform(result.transform)
    logic.check(*inputs[:2], node)
    return node


@pytest.fixture
def masks(phantom):
    centre = phantom.moving_lps[0]
    return {
        "Lunge ä": spoiling.ball(phantom.moving, centre, 40),
        "GTV": spoiling.ball(phantom.moving, centre, 15),
    }


def surface_lps(model):
    return numpy_support.vtk_to_numpy(model.GetPoints().GetData()) * nodes.SIGNS


def sphere(centre_lps):
    source = vtk.vtkSphereSource()
    source.SetCenter(centre_lps * nodes.SIGNS)
    source.SetRadius(20)
    source.Update()
    return source.GetOutput()


def test_a_dose_stays_a_dose(ui, phantom, result, inputs, transform, finish):
    image = sitk.GaussianSource(
        sitk.sitkFloat32, [12] * 3, [60] * 3, [0] * 3, 70, [-30] * 3, [5] * 3
    )
    dose, tree = nodes.add_volume(image, "Dose"), slicer.mrmlScene.GetSubjectHierarchyNode()
    dose.SetAttribute("DicomRtImport.DoseVolume", "1")
    dose.SetAttribute("DICOM.instanceUIDs", "1.2.3")
    dose.SetVoxelValueUnits(unit := slicer.vtkCodedEntry())
    unit.SetValueSchemeMeaning("Gy", "UCUM", "Gray")
    dose.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeRainbow")
    study = tree.CreateStudyItem(tree.GetSceneItemID(), "Study")
    tree.SetItemAttribute(tree.CreateItem(study, dose), "DICOM.Modality", "RTDOSE")
    ui.transformSelector.setCurrentNodeID(transform.GetID())
    ui.carriedSelector.setCurrentNodeID(dose.GetID())
    ui.carryButton.click()
    finish()
    copy = slicer.util.getNode("Dose on fixed")
    assert copy.GetAttributeNames() == ("DicomRtImport.DoseVolume",)
    assert copy.GetVoxelValueUnits().GetCodeValue() == "Gy"
    assert copy.GetDisplayNode().GetColorNodeID() == "vtkMRMLColorTableNodeRainbow"
    item = tree.GetItemByDataNode(copy)
    assert (tree.GetItemParent(item), tree.GetItemAttribute(item, "DICOM.Modality")) == (
        study,
        "RTDOSE",
    )
    expected = sitk.Resample(image, phantom.fixed, result.transform, sitk.sitkLinear, 0)
    np.testing.assert_allclose(
        slicer.util.arrayFromVolume(copy), sitk.GetArrayFromImage(expected), atol=0.01
    )
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(dose), sitk.GetArrayFromImage(image))


@pytest.mark.parametrize("way", ["node", "node under the result", "file"])
def test_overlapping_segments_keep_shape_name_colour_and_terminology(
    logic, phantom, result, inputs, transform, masks, tmp_path, way
):
    source = nodes.add_segmentation(masks)
    if way == "file":
        result.apply(nodes.save(source, tmp_path / "in.seg.nrrd"), tmp_path / "out.seg.nrrd")
        copy = nodes.load("vtkMRMLSegmentationNode", tmp_path / "out.seg.nrrd")
    else:
        source.SetAndObserveTransformNodeID(None if way == "node" else transform.GetID())
        copy = logic.apply(transform, source)
    assert copy.GetParentTransformNode() is None
    for number, (name, mask) in enumerate(masks.items()):
        segment, tag = copy.GetSegmentation().GetNthSegment(number), vtk.reference("")
        segment.GetTag("TerminologyEntry", tag)
        assert (segment.GetName(), str(tag)) == (name, f"term {number}")
        assert segment.GetColor() == pytest.approx((0.2, 0.25 * number, 1))
        key = copy.GetSegmentation().GetNthSegmentID(number)
        own = slicer.util.arrayFromSegmentBinaryLabelmap(copy, key, inputs[0])
        expected = sitk.Resample(mask, phantom.fixed, result.transform, sitk.sitkNearestNeighbor)
        assert np.count_nonzero((own > 0) != sitk.GetArrayFromImage(expected)) <= 1


@pytest.mark.parametrize("way", ["model", "segment", ".vtk", ".vtp", ".stl", ".ply", ".obj"])
def test_a_surface_goes_where_its_points_go(logic, phantom, result, transform, tmp_path, way):
    model = slicer.modules.models.logic().AddModel(sphere(phantom.moving_lps[0]))
    if way == "model":
        carried = logic.apply(transform, model).GetPolyData()
    elif way == "segment":
        source = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        source.SetSourceRepresentationToClosedSurface()
        key = source.AddSegmentFromClosedSurfaceRepresentation(model.GetPolyData(), "Ball")
        carried = logic.apply(transform, source).GetClosedSurfaceInternalRepresentation(key)
    else:
        result.apply(nodes.save(model, tmp_path / f"in{way}"), tmp_path / f"out{way}")
        carried = nodes.load("vtkMRMLModelNode", tmp_path / f"out{way}").GetPolyData()
    back_lps = result.apply(surface_lps(carried), to="moving")
    radii = np.linalg.norm(back_lps - phantom.moving_lps[0], axis=1)
    np.testing.assert_allclose(radii, 20, atol=0.02)
    assert carried.GetNumberOfCells() == model.GetPolyData().GetNumberOfCells()


def test_points_go_both_ways_as_nodes_and_as_files(
    logic, phantom, result, inputs, transform, tmp_path
):
    for source, to, end_lps in [
        (inputs[3], "fixed", phantom.fixed_lps),
        (inputs[2], "moving", phantom.moving_lps),
    ]:
        copies = [logic.apply(transform, source, to=to)]
        for suffix in (".mrk.json", ".fcsv"):
            result.apply(
                nodes.save(source, tmp_path / "in.mrk.json"), tmp_path / f"{to}{suffix}", to=to
            )
            logic_of_markups = slicer.modules.markups.logic()
            copies.append(
                slicer.mrmlScene.GetNodeByID(
                    logic_of_markups.LoadMarkups(str(tmp_path / f"{to}{suffix}"))
                )
            )
        for copy in copies:
            gaps = slicer.util.arrayFromMarkupsControlPoints(copy) * nodes.SIGNS - end_lps
            assert np.linalg.norm(gaps, axis=1).mean() < 1.5
            assert copy.GetNthControlPointLabel(3) == source.GetNthControlPointLabel(3)
