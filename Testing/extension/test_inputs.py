"""Landmark files against Slicer's own reader, and pictures in the panel."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import adagradreg
from cases import DATA, histology
from slicer_app import nodes


def as_slicer_reads(path):
    node = slicer.mrmlScene.GetNodeByID(slicer.modules.markups.logic().LoadMarkups(str(path)))
    return slicer.util.arrayFromMarkupsControlPoints(node) * nodes.SIGNS


@pytest.mark.real("formats")
@pytest.mark.parametrize("name", ["ACPC", "midsag", "USNM174715", "4074_S_lm1", "L1"])
def test_old_fcsv_files_read_as_in_slicer(name):
    path = DATA / "formats" / "slicer" / f"{name}.fcsv"
    np.testing.assert_allclose(adagradreg.read_landmarks(path).points_lps, as_slicer_reads(path))


@pytest.mark.parametrize("suffix", [".fcsv", ".mrk.json", ".csv", ".tsv"])
@pytest.mark.parametrize("space", ["RAS", "LPS"])
def test_what_slicer_writes_today(phantom, tmp_path, suffix, space):
    node, path = nodes.add_points(phantom.fixed_lps[:3], "P"), tmp_path / f"a{suffix}"
    node.SetNthControlPointLabel(0, "apex, left")
    node.UnsetNthControlPointPosition(2)
    storage = {".fcsv": "MarkupsFiducial", ".mrk.json": "MarkupsJson"}.get(suffix, "Table")
    storage, system = getattr(slicer, f"vtkMRML{storage}StorageNode")(), space == "LPS"
    if suffix in (".csv", ".tsv"):
        source, node = node, slicer.vtkMRMLTableNode()
        assert slicer.modules.markups.logic().ExportControlPointsToTable(source, node, system)
    else:
        storage.SetCoordinateSystem(system)
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    found = adagradreg.read_landmarks(path)
    np.testing.assert_allclose(found.points_lps, [*phantom.fixed_lps[:2], [np.nan] * 3], atol=1e-3)
    assert found.names == ("apex, left", "P-2", "P-3")


@pytest.mark.real("histology")
def test_two_stains_register_in_colour_with_imagejs_landmarks(logic, ui, finish):
    case, chosen = histology(), []
    volumes = [
        nodes.add_volume(sitk.JoinSeries([image]), "Stain") for image in (case.fixed, case.moving)
    ]
    for side, volume in zip(("fixed", "moving"), volumes, strict=True):
        chosen.append(logic.loadLandmarks(DATA / "histology" / f"{side}.csv", volume))
    assert "ImageJ" in chosen[0].GetAttribute("NonrigidAdaGradReg.Reading")
    nodes.choose(ui, [*volumes, *chosen])
    for button in (ui.registerButton, ui.checkerboardButton, ui.jacobianButton, ui.doubtButton):
        button.click()
        finish()
        assert ui.statusLabel.text == ""
    assert float(ui.statisticsTable.item(1, 0).text()) < 8 * case.fixed.GetSpacing()[0]
    assert slicer.util.array("Stain* warped").shape == (1, *case.fixed.GetSize()[::-1], 3)
