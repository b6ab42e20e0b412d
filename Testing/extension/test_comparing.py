import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer

import adagradreg
from slicer_app import nodes
from slicer_app.application import run_events


def tick_only(ui, *names):
    for item in map(ui.methodList.item, range(ui.methodList.count)):
        item.setCheckState(qt.Qt.Checked if item.text() in names else qt.Qt.Unchecked)


def plotted_columns():
    chart_id = slicer.app.applicationLogic().GetSelectionNode().GetActivePlotChartID()
    chart = slicer.mrmlScene.GetNodeByID(chart_id)
    series = map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))
    return [
        s.GetYColumnName()
        for s in series
        if s.GetTableNode().GetColumnIndex(s.GetYColumnName()) >= 0
    ]


@pytest.mark.parametrize(
    ("kind", "names"), list(enumerate([("adam", "sgd"), ("lcc", "mi"), ("am", "original")]))
)
def test_the_panel_compares_plots_and_adopts(ui, inputs, finish, kind, names):
    nodes.choose(ui, inputs)
    ui.variedBox.setCurrentIndex(kind)
    tick_only(ui, names[0])
    assert not ui.compareButton.enabled
    tick_only(ui, *names)
    ui.compareButton.click()
    finish()
    assert tuple(ui.comparisonTable.item(row, 0).text() for row in (0, 1)) == names
    assert "Wilcoxon" in ui.comparisonLabel.text
    assert (nodes.count("Transform"), ui.adoptButton.enabled) == (0, False)
    ui.comparisonTreButton.click()
    assert plotted_columns() == ["After (mm)"]
    ui.comparisonLossButton.click()
    assert plotted_columns() == list(names)

    ui.comparisonTable.selectRow(1)
    ui.adoptButton.click()
    finish()
    assert ui.statisticsTable.item(1, 0).text() == ui.comparisonTable.item(1, 1).text()
    assert ui.fadeButton.enabled
    slicer.mrmlScene.Clear()
    assert ui.comparisonTable.rowCount == 0


def test_an_adopted_row_equals_a_registration(logic, inputs):
    compared = logic.compare(*inputs, optimizers=["adagrad", "lbfgs"], quality="fast")
    assert compared.table.GetCellText(1, 0) == "lbfgs"
    adopted = logic.adopt(compared, "lbfgs")
    direct = logic.register(*inputs, optimizer="lbfgs", quality="fast")
    np.testing.assert_array_equal(adopted.tre.residuals_lps, direct.tre.residuals_lps)
    np.testing.assert_array_equal(
        *(slicer.util.arrayFromVolume(o.volume) for o in (adopted, direct))
    )
    with pytest.raises(adagradreg.InputError, match="use adagrad, lbfgs"):
        logic.adopt(compared, "adam")
    inputs[1].SetAndObserveTransformNodeID(
        nodes.add_transform(sitk.TranslationTransform(3, (9, 0, 0))).GetID()
    )
    with pytest.raises(adagradreg.InputError, match="has been moved"):
        logic.adopt(compared, "lbfgs")


def test_cancelling_a_comparison_leaves_nothing(ui, inputs):
    nodes.choose(ui, inputs)
    ui.variedBox.setCurrentIndex(0)
    tick_only(ui, "adagrad", "adam", "sgd")
    run_events()
    count = slicer.mrmlScene.GetNumberOfNodes()
    ui.compareButton.click()
    run_events(lambda: ui.progressBar.format.startswith("adam"))
    assert ui.progressBar.value >= 33
    ui.cancelButton.click()
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_a_papers_preset_fills_the_lists_and_they_can_be_edited(ui, logic):
    def type_in(text):
        ui.stepsControl.selectAll()
        ui.stepsControl.insert(text)
        ui.stepsControl.editingFinished()
        return logic.session.parameters.settings()["steps"]

    ui.presetControl.setCurrentIndex(ui.presetControl.findText("aboarab2021"))
    assert (ui.stepsControl.text, ui.metricControl.currentText) == (
        "0.01, 0.004, 0.002, 0.002",
        "ncc",
    )
    assert type_in("0.02; 1e-3") == type_in("fast") == [0.02, 0.001]
    assert "not a list of numbers" in ui.statusLabel.text
    assert type_in(" ") == []
