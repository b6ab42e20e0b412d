"""Plots of the TRE, of the loss and of a comparison."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from adagradreg.core.breathing import PHASE_COLUMNS
from adagradreg.core.comparison import RGB, Run
from NonrigidAdaGradRegLib.parameters import Parameters, Role
from NonrigidAdaGradRegLib.tables import AFTER, BEFORE, NAME, fill

_BLUE, _GREY = RGB[0], RGB[-1]


def show_tre_plot(parameters: Parameters) -> None:
    labels = _("TRE per landmark"), _("Landmark")
    _show_errors(parameters, Role.TRE_CHART, Role.TRE_TABLE, labels, (NAME, BEFORE, AFTER))


def show_phase_plot(parameters: Parameters) -> None:
    labels, (name, _verdict, before, after, *_rest) = (
        (_("TRE per phase"), _("Phase")),
        PHASE_COLUMNS,
    )
    _show_errors(parameters, Role.PHASE_CHART, Role.PHASE_TABLE, labels, (name, before, after))


def _show_errors(
    parameters: Parameters, role: Role, table: Role, labels: tuple[str, str], columns: Sequence[str]
) -> None:
    chart = parameters.node(role)
    if chart is None:
        chart = _add_chart(parameters, role, *labels, _("TRE (mm)"))
        for name, column, colour in [
            (_("Before"), columns[1], _GREY),
            (_("After"), columns[2], _BLUE),
        ]:
            series = _add_series(chart, name, column, colour)
            series.SetPlotType(series.PlotTypeBar)
            series.SetLabelColumnName(columns[0])
    _show(chart, parameters.node(table))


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


def show_comparison_tre(parameters: Parameters, runs: Sequence[Run]) -> None:
    measured = {run.method: run.tre.after.mean for run in runs if run.tre}
    chart, table = _comparison_plot(parameters, _("Method"), _("Mean TRE (mm)"))
    fill(table, (NAME, AFTER), [list(measured), np.array(list(measured.values()))])
    series = _add_series(chart, _("Mean TRE"), AFTER, _BLUE)
    series.SetPlotType(series.PlotTypeBar)
    series.SetLabelColumnName(NAME)
    _show(chart, table)


def show_comparison_losses(parameters: Parameters, runs: Sequence[Run]) -> None:
    chart, table = _comparison_plot(parameters, _("Iteration"), _("Loss"))
    finished = [run for run in runs if run.levels]
    lengths = [
        max(len(level.losses) for level in same)
        for same in zip(*(run.levels for run in finished), strict=True)
    ]
    # A method that left a level early stays at its last loss, so that the levels line up.
    columns = [
        np.concatenate(
            [
                np.pad(level.losses, (0, n - len(level.losses)), "edge")
                for level, n in zip(run.levels, lengths, strict=True)
            ]
        )
        for run in finished
    ]
    fill(table, [run.method for run in finished], columns)
    for run, colour in zip(finished, itertools.cycle(RGB), strict=False):
        series = _add_series(chart, run.method, run.method, colour)
        series.SetPlotType(series.PlotTypeLine)
        series.SetMarkerStyle(series.MarkerStyleNone)
    _show(chart, table)


def _comparison_plot(parameters: Parameters, across: str, up: str) -> tuple[Any, Any]:
    """Return an empty chart and table, in place of the last comparison plot's."""
    old = [parameters.node(role) for role in (Role.COMPARISON_CHART, Role.COMPARISON_PLOT_TABLE)]
    if old[0] is not None:
        old += map(old[0].GetNthPlotSeriesNode, range(old[0].GetNumberOfPlotSeriesNodes()))
    for node in filter(None, old):
        slicer.mrmlScene.RemoveNode(node)
    chart = _add_chart(parameters, Role.COMPARISON_CHART, _("Methods compared"), across, up)
    return chart, parameters.add_node(
        Role.COMPARISON_PLOT_TABLE, "vtkMRMLTableNode", _("Comparison plot")
    )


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
