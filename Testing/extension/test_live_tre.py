"""The table, the overlay and the plots, as landmarks change."""

import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer

from slicer_app import nodes
from slicer_app.application import run_events


def column(table, index):
    return [table.item(row, index).text() for row in range(table.rowCount)]


def row_of(ui, name):
    run_events()
    row = column(ui.treTable, 0).index(name)
    return [ui.treTable.item(row, index).text() for index in range(1, 6)]


def click_row(ui, name):
    ui.treTable.cellClicked(column(ui.treTable, 0).index(name), 0)


def labels():
    node = slicer.mrmlScene.GetFirstNodeByName("TRE labels")
    return [node.GetNthControlPointLabel(n) for n in range(node.GetNumberOfControlPoints())]


@pytest.fixture
def shifted(ui, phantom):
    """Another tool's transform, with errors of 0.1, 0.2, ... mm towards the right."""
    wrong = np.arange(1, 41)[:, None] * [0.1, 0, 0]
    lists = (
        nodes.add_points(phantom.fixed_lps, "F"),
        nodes.add_points(phantom.fixed_lps + wrong + [0, 0, 9], "M"),
    )
    volumes = nodes.add_volume(phantom.fixed, "A"), nodes.add_volume(phantom.moving, "B")
    nodes.choose(ui, [*volumes, *lists])
    ui.transformSelector.setCurrentNodeID(
        nodes.add_transform(sitk.TranslationTransform(3, (0, 0, 9))).GetID()
    )
    slicer.util.setSliceViewerLayers(background=volumes[0])
    slicer.app.applicationLogic().FitSliceToAll()
    ui.treTable.horizontalHeader().setSortIndicator(2, qt.Qt.DescendingOrder)
    run_events()
    return lists


def test_table_statistics_and_table_node(ui, shifted):
    assert row_of(ui, "F-12") == ["9.08", "1.20", "1.20", "0.00", "0.00"]
    after = [ui.statisticsTable.item(1, index).text() for index in range(5)]
    assert after[:3] + after[4:] == ["2.05", "1.17", "2.05", "4.00"]
    assert float(after[3]) == pytest.approx(3.805, abs=0.006)
    assert ui.pairingLabel.text == "Pairs: 40, matched by trailing number."
    table = slicer.util.getNode("TRE")
    assert [table.GetCellText(11, index) for index in (0, 2, 3)] == ["F-12", "1.2", "1.2"]


def test_sorting_is_by_value(ui, shifted):
    assert column(ui.treTable, 0)[:2] == ["F-40", "F-39"]
    ui.treTable.horizontalHeader().setSortIndicator(0, qt.Qt.AscendingOrder)
    assert column(ui.treTable, 0) == [f"F-{n}" for n in range(1, 41)]


def test_clicking_a_row_centres_every_view_and_labels_the_landmark(ui, shifted, four_up):
    assert labels() == [f"F-{n} {n / 10:.1f} mm" for n in range(38, 41)]
    click_row(ui, "F-12")
    point_ras = tuple(shifted[0].GetNthControlPointPositionWorld(11))
    for view in four_up.slices:
        np.testing.assert_allclose(
            slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3, 3], point_ras
        )
    np.testing.assert_allclose(
        four_up.three_d.renderer.GetActiveCamera().GetFocalPoint(), point_ras
    )
    assert len(labels()) == 4
    assert "F-12 1.2 mm" in labels()


def has_colour(picture, rgb):
    return (np.abs(picture.astype(int) - rgb).max(axis=-1) < 20).any()


@pytest.mark.parametrize(("name", "rgb"), [("F-1", (90, 182, 226)), ("F-40", (213, 94, 0))])
def test_a_slice_view_shows_the_error_as_a_colour(ui, shifted, four_up, name, rgb):
    click_row(ui, name)
    middle = np.s_[205:235, 245:275]
    assert all(has_colour(view.picture()[middle], rgb) for view in four_up.slices)
    ui.showErrorsBox.checked = False
    run_events()
    assert not any(has_colour(view.picture(), rgb) for view in four_up.slices)


def test_residual_lines_show_only_near_their_slice(ui, shifted, four_up):
    def line_pixels():
        lines = slicer.util.getNode("TRE residuals").GetDisplayNode()
        lines.SetVisibility(False)
        without = four_up.slices[1].picture()
        lines.SetVisibility(True)
        return (four_up.slices[1].picture() != without).any(axis=-1).sum()

    click_row(ui, "F-40")
    assert line_pixels() > 10
    four_up.slices[1].node.JumpSliceByOffsetting(0, 115, 0)
    assert line_pixels() == 0


def test_the_lists_get_their_look_back(ui, shifted):
    display = shifted[0].GetDisplayNode()
    assert (display.GetPointLabelsVisibility(), display.GetGlyphScale()) == (False, 1)
    ui.showErrorsBox.checked = False
    run_events()
    assert (display.GetPointLabelsVisibility(), display.GetGlyphScale()) == (True, 3)


def test_moving_a_landmark_or_the_transform_updates_at_once(ui, shifted):
    position = np.array(shifted[1].GetNthControlPointPosition(11))
    shifted[1].SetNthControlPointPosition(11, *(position + np.array([1.2, 5, 0])))
    assert row_of(ui, "F-12")[1:] == ["5.00", "0.00", "-5.00", "0.00"]
    assert column(ui.treTable, 0)[0] == "F-12"
    assert "F-12 5.0 mm" in labels()
    ui.transformSelector.currentNode().SetMatrixTransformToParent(
        slicer.util.vtkMatrixFromArray(np.eye(4))
    )
    assert row_of(ui, "F-1")[1] == "9.00"


@pytest.mark.parametrize("rule", ["name", "trailing number", "order"])
def test_deleting_a_point_does_not_shift_the_later_pairs(ui, shifted, rule):
    names = {
        "name": ("F-{}", "f-{}"),
        "trailing number": ("F-{}", "M-{}"),
        "order": ("F-{}", "{}th"),
    }[rule]
    fresh = [
        nodes.add_points(slicer.util.arrayFromMarkupsControlPoints(n) * nodes.SIGNS, "N")
        for n in shifted
    ]
    for node, pattern, selector in zip(
        fresh, names, [ui.fixedLandmarksSelector, ui.movingLandmarksSelector], strict=True
    ):
        for row in range(40):
            node.SetNthControlPointLabel(row, pattern.format(row + 1))
        selector.setCurrentNodeID(node.GetID())
    expected = row_of(ui, "F-30")
    fresh[1].RemoveNthControlPoint(4)
    fresh[0].UnsetNthControlPointPosition(6)
    assert row_of(ui, "F-30") == expected
    assert ui.pairingLabel.text.startswith(
        f"Pairs: 38, matched by {rule}. Left out: fixed F-5 (no partner), fixed F-7 (not placed)"
    )
    assert ui.registerButton.enabled


def test_add_pair_takes_a_click_in_each_volume(ui, shifted, four_up):
    view = four_up.slices[0]
    ui.addPairButton.click()
    for selector, pixel in [
        (ui.fixedVolumeSelector, (250, 200)),
        (ui.movingVolumeSelector, (250, 210)),
    ]:
        assert view.layers.GetBackgroundVolumeID() == selector.currentNode().GetID()
        assert ui.placingLabel.visible
        view.click(pixel)
        run_events()
    assert [view.pixel_of(node.GetNthControlPointPosition(40)) for node in shifted] == [
        (250, 200),
        (250, 210),
    ]
    assert row_of(ui, "F-41")[4] == "9.00"
    assert view.layers.GetBackgroundVolumeID() == ui.fixedVolumeSelector.currentNode().GetID()
    assert not ui.placingLabel.visible


def test_add_pair_makes_the_lists_and_a_right_click_takes_it_back(ui, inputs, four_up):
    nodes.choose(ui, inputs[:2])
    ui.addPairButton.click()
    lists = ui.fixedLandmarksSelector.currentNode(), ui.movingLandmarksSelector.currentNode()
    assert [node.GetNthControlPointLabel(0) for node in lists] == ["L1", "L1"]
    four_up.slices[0].click((250, 200), "Right")
    run_events()
    assert [node.GetNumberOfControlPoints() for node in lists] == [0, 0]


def test_delete_pair_removes_the_selected_landmark_from_both_lists(ui, shifted):
    assert not ui.deletePairButton.enabled
    shifted[1].RemoveNthControlPoint(0)
    run_events()
    click_row(ui, "F-12")
    ui.deletePairButton.click()
    run_events()
    assert (
        shifted[0].GetControlPointIndexByLabel("F-12"),
        shifted[1].GetControlPointIndexByLabel("M-12"),
    ) == (-1, -1)
    assert (ui.treTable.rowCount, ui.deletePairButton.enabled) == (38, False)


def test_names_stay_text(ui, shifted):
    shifted[0].SetNthControlPointLabel(0, "=<b>1")
    shifted[0].SetNthControlPointLabel(1, "<i>x</i>")
    run_events()
    assert slicer.util.getNode("TRE").GetCellText(0, 0) == "'=<b>1"
    assert ui.pairingLabel.textFormat == ui.statusLabel.textFormat == qt.Qt.PlainText


def test_deleted_display_nodes_are_made_again(ui, shifted):
    for name in ("TRE", "TRE points", "TRE residuals", "TRE labels", "TRE colours"):
        slicer.mrmlScene.RemoveNode(slicer.mrmlScene.GetFirstNodeByName(name))
    click_row(ui, "F-3")
    assert "F-3 0.3 mm" in labels()


@pytest.mark.parametrize(
    ("button", "columns"),
    [("trePlotButton", ["Before (mm)", "After (mm)"]), ("convergenceButton", ["Loss"])],
)
def test_plots(ui, registered, button, columns):
    getattr(ui, button).click()
    chart = slicer.mrmlScene.GetNodeByID(
        slicer.app.applicationLogic().GetSelectionNode().GetActivePlotChartID()
    )
    series = [chart.GetNthPlotSeriesNode(n) for n in range(chart.GetNumberOfPlotSeriesNodes())]
    assert [s.GetYColumnName() for s in series] == columns
    assert all(
        len(slicer.util.arrayFromTableColumn(s.GetTableNode(), s.GetYColumnName())) >= 40
        for s in series
    )
