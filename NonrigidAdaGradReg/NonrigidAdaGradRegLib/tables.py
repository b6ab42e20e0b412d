"""Table nodes and plots of the TRE and of the loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from adagradreg.core.geometry import LPS_RAS_SIGNS
from adagradreg.core.record import Record
from adagradreg.core.tre import Tre
from adagradreg.files.table import as_text
from NonrigidAdaGradRegLib.parameters import Parameters, Role

# Not translated: scripts and saved plots find the columns by name.
NAME, BEFORE, AFTER = "Name", "Before (mm)", "After (mm)"
COMPONENTS = ("R (mm)", "A (mm)", "S (mm)")
_GREY, _BLUE = (0.6, 0.6, 0.6), (0, 0.45, 0.7)


def fill_tre_table(node: Any, tre: Tre | None) -> None:
    numbers = np.empty((5, 0))
    if tre is not None:
        numbers = np.vstack(
            [tre.before.distances, tre.after.distances, (tre.residuals_lps * LPS_RAS_SIGNS).T]
        )
    names = vtk.vtkStringArray()
    for name in tre.pairs.names if tre else ():
        names.InsertNextValue(as_text(name))
    columns = [names, *(numpy_support.numpy_to_vtk(row, deep=True) for row in numbers.round(4))]
    _fill(node, (NAME, BEFORE, AFTER, *COMPONENTS), columns)


def update_tre_table(parameters: Parameters, tre: Tre | None) -> None:
    node = parameters.node(Role.TRE_TABLE)
    if node is None and tre is not None:
        node = parameters.add_node(Role.TRE_TABLE, "vtkMRMLTableNode", _("TRE"))
    if node is not None:
        fill_tre_table(node, tre)


def update_convergence_table(parameters: Parameters, record: Record) -> None:
    rows = [
        (number, loss) for number, level in enumerate(record.history, 1) for loss in level.losses
    ]
    numbers = np.vstack([np.arange(1.0, len(rows) + 1), np.transpose(rows)])
    node = parameters.node(Role.CONVERGENCE_TABLE)
    node = node or parameters.add_node(Role.CONVERGENCE_TABLE, "vtkMRMLTableNode", _("Convergence"))
    _fill(
        node,
        ("Iteration", "Level", "Loss"),
        [numpy_support.numpy_to_vtk(n, deep=True) for n in numbers],
    )


def _fill(node: Any, names: Sequence[str], columns: Sequence[Any]) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name, column in zip(names, columns, strict=True):
            column.SetName(name)
            node.AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)


def show_tre_plot(parameters: Parameters) -> None:
    chart = parameters.node(Role.TRE_CHART)
    if chart is None:
        chart = _add_chart(
            parameters, Role.TRE_CHART, _("TRE per landmark"), _("Landmark"), _("TRE (mm)")
        )
        for name, column, colour in [(_("Before"), BEFORE, _GREY), (_("After"), AFTER, _BLUE)]:
            series = _add_series(chart, name, column, colour)
            series.SetPlotType(series.PlotTypeBar)
            series.SetLabelColumnName(NAME)
    _show(chart, parameters.node(Role.TRE_TABLE))


def show_convergence_plot(parameters: Parameters) -> None:
    chart = parameters.node(Role.CONVERGENCE_CHART)
    if chart is None:
        title = _("Convergence (the loss restarts at each level)")
        chart = _add_chart(parameters, Role.CONVERGENCE_CHART, title, _("Iteration"), _("Loss"))
        series = _add_series(chart, _("Loss"), "Loss", _BLUE)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName("Iteration")
        series.SetMarkerStyle(series.MarkerStyleNone)
    _show(chart, parameters.node(Role.CONVERGENCE_TABLE))


def _add_chart(parameters: Parameters, role: Role, title: str, across: str, up: str) -> Any:
    chart = parameters.add_node(role, "vtkMRMLPlotChartNode", title)
    chart.SetTitle(title)
    chart.SetXAxisTitle(across)
    chart.SetYAxisTitle(up)
    return chart


def _add_series(chart: Any, name: str, column: str, colour: tuple[float, ...]) -> Any:
    series = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", name)
    series.SetYColumnName(column)
    series.SetColor(colour)
    chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return series


def _show(chart: Any, table: Any) -> None:
    for index in range(chart.GetNumberOfPlotSeriesNodes()):
        chart.GetNthPlotSeriesNode(index).SetAndObserveTableNodeID(table.GetID())
    slicer.modules.plots.logic().ShowChartInLayout(chart)
