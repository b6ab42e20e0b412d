"""The error at each landmark, in the slice views and the 3D view."""

import math
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from adagradreg.core.geometry import LPS_RAS_SIGNS, Array
from adagradreg.core.tre import Tre
from NonrigidAdaGradRegLib.parameters import Parameters, Role
from NonrigidAdaGradRegLib.transforms import between, map_points
from NonrigidAdaGradRegLib.views import colour_table
from NonrigidAdaGradRegLib.volumes import diagonal_mm, problem_with

_LABELLED = 3
# Sky blue, yellow and vermilion from Okabe and Ito's colour-blind safe set. All show on black.
_RAMP = np.array([(86, 180, 233), (240, 228, 66), (213, 94, 0)]) / 255
_RADIUS_SHARE = 0.008
_MUTED_GLYPH_SCALE = 1.0
_MUTED = {
    Role.MUTED_FIXED_DISPLAY: Role.FIXED_LANDMARKS,
    Role.MUTED_MOVING_DISPLAY: Role.MOVING_LANDMARKS,
}


def draw(parameters: Parameters, tre: Tre | None, selected: int | None) -> None:
    """Show these errors, or with None hide the overlay."""
    _mute_lists(parameters, tre is not None)
    if tre is not None:
        _update(parameters, tre, selected)
    for role in (Role.ERROR_POINTS, Role.ERROR_LINES, Role.ERROR_LABELS):
        if node := parameters.node(role):
            for index in range(node.GetNumberOfDisplayNodes()):
                node.GetNthDisplayNode(index).SetVisibility(tre is not None)


def _update(parameters: Parameters, tre: Tre, selected: int | None) -> None:
    before = parameters.get("ShowBefore")
    errors_mm = (tre.before if before else tre.after).distances
    points_ras, ends_ras = (p * LPS_RAS_SIGNS for p in (tre.pairs.fixed_lps, tre.pairs.moving_lps))
    if not before:
        # Where each moving landmark lies in the warped volume.
        ends_ras = map_points(between(parameters.judged_transform(), None), ends_ras)
    volume = parameters.node(Role.FIXED_VOLUME)
    size_mm = (
        np.linalg.norm(np.ptp(points_ras, axis=0)) if problem_with(volume) else diagonal_mm(volume)
    )
    radius_mm = _RADIUS_SHARE * float(size_mm) or 1.0
    title = _("Before (mm)") if before else _("TRE (mm)")
    _draw_points(parameters, points_ras, errors_mm, radius_mm, title)
    _draw_lines(parameters, points_ras, ends_ras, radius_mm)

    chosen = set(np.argsort(-errors_mm)[:_LABELLED].tolist()) | (
        set() if selected is None else {selected}
    )
    labels = parameters.node(Role.ERROR_LABELS) or _add_labels(parameters)
    with slicer.util.NodeModify(labels):
        labels.RemoveAllControlPoints()
        for index in sorted(chosen):
            text = _("{name} {error:.1f} mm").format(
                name=tre.pairs.names[index], error=errors_mm[index]
            )
            row = labels.AddControlPoint(points_ras[index].tolist(), text)
            labels.SetNthControlPointSelected(row, index == selected)


def _draw_points(
    parameters: Parameters, points_ras: Array, errors_mm: Array, radius_mm: float, title: str
) -> None:
    centres = _mesh(points_ras)
    scalars = numpy_support.numpy_to_vtk(errors_mm, deep=True)
    scalars.SetName("TRE")
    centres.GetPointData().SetScalars(scalars)
    ball = vtk.vtkSphereSource()
    ball.SetRadius(radius_mm)
    ball.SetThetaResolution(12)
    balls = vtk.vtkGlyph3D()
    balls.SetInputData(centres)
    balls.SetSourceConnection(ball.GetOutputPort())
    balls.SetScaleModeToDataScalingOff()
    balls.SetColorModeToColorByScalar()
    balls.Update()

    model = _model(parameters, Role.ERROR_POINTS, _("TRE points"), balls.GetOutput())
    ramp = np.transpose([np.interp(np.linspace(0, 2, 256), [0, 1, 2], part) for part in _RAMP.T])
    colours = colour_table(
        parameters, Role.ERROR_COLOURS, _("TRE colours"), np.c_[ramp, np.ones(256)]
    )
    display = model.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetActiveScalar("TRE", vtk.vtkAssignAttribute.POINT_DATA)
        display.SetAndObserveColorNodeID(colours.GetID())
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(0, _round_up(float(errors_mm.max())))
        display.SetScalarVisibility(True)
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(model)
    if legend is None:
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(model)
        legend.SetLabelFormat("%.3g")
        legend.SetSize(0.08, 0.3)
        legend.GetLabelTextProperty().SetFontFamilyToArial()
    legend.SetTitleText(title)


def _draw_lines(
    parameters: Parameters, starts_ras: Array, ends_ras: Array, radius_mm: float
) -> None:
    # In short pieces, so that each fades with its own distance from the slice.
    pieces = 4
    points = np.linspace(starts_ras, ends_ras, pieces + 1, axis=1).reshape(-1, 3)
    cells = vtk.vtkCellArray()
    cells.SetData(
        pieces + 1, numpy_support.numpy_to_vtk(np.arange(len(points)), True, vtk.VTK_ID_TYPE)
    )
    mesh = _mesh(points)
    mesh.SetLines(cells)
    display = _model(parameters, Role.ERROR_LINES, _("TRE residuals"), mesh).GetDisplayNode()
    # A slice would cut a line in one point. It is projected instead, clear where it is far away.
    fade = np.c_[np.ones((7, 3)), [0, 0.5, 1, 1, 1, 0.5, 0]]
    colours = colour_table(parameters, Role.LINE_COLOURS, _("TRE residual fading"), fade)
    colours.GetLookupTable().SetRange(-2 * radius_mm, 2 * radius_mm)
    with slicer.util.NodeModify(display):
        display.SetColor(1, 1, 1)
        display.SetLineWidth(3)
        display.SetSliceDisplayModeToDistanceEncodedProjection()
        display.SetAndObserveDistanceEncodedProjectionColorNodeID(colours.GetID())


def _mesh(points_ras: Array) -> Any:
    points, mesh = vtk.vtkPoints(), vtk.vtkPolyData()
    points.SetData(numpy_support.numpy_to_vtk(points_ras, deep=True))
    mesh.SetPoints(points)
    return mesh


def _model(parameters: Parameters, role: Role, name: str, mesh: Any) -> Any:
    model = parameters.node(role)
    if model is None:
        model = parameters.add_node(role, "vtkMRMLModelNode", name)
        # Or new landmarks would snap to it.
        model.SetSelectable(False)
        model.CreateDefaultDisplayNodes()
        model.GetDisplayNode().SetVisibility2D(True)
        model.GetDisplayNode().SetSliceIntersectionThickness(3)
        model.GetDisplayNode().SetAmbient(0.4)
    model.SetAndObserveMesh(mesh)
    return model


def _add_labels(parameters: Parameters) -> Any:
    labels = slicer.vtkMRMLMarkupsFiducialNode()
    labels.SetName(_("TRE labels"))
    # Hidden, so that nobody picks it as a landmark list; it is made again with the TRE.
    labels.SetHideFromEditors(True)
    labels.SetLocked(True)
    slicer.mrmlScene.AddNode(labels).CreateDefaultDisplayNodes()
    display = labels.GetDisplayNode()
    for node in (labels, display):
        node.SetSaveWithScene(False)
    display.SetGlyphType(display.Vertex2D)
    display.SetColor(1, 1, 1)
    display.SetSelectedColor(0.4, 1, 0.6)
    display.SetTextScale(3.2)
    display.SetOccludedVisibility(True)
    display.SetOccludedOpacity(1)
    parameters.set_node(Role.ERROR_LABELS, labels)
    return labels


def _mute_lists(parameters: Parameters, muted: bool) -> None:
    """Keep the lists' own names and large points from covering ours, and restore them after."""
    looks = parameters.get("MutedLooks")
    wanted = {}
    for memory, role in _MUTED.items():
        markups, old = parameters.node(role), parameters.node(memory)
        wanted[memory] = markups.GetDisplayNode() if markups and muted else None
        if old is not None and old is not wanted[memory]:
            _set_look(old, *looks[memory])
    for memory, display in wanted.items():
        if display is not None and display is not parameters.node(memory):
            looks = looks | {memory: (display.GetPointLabelsVisibility(), display.GetGlyphScale())}
            _set_look(display, False, min(display.GetGlyphScale(), _MUTED_GLYPH_SCALE))
        parameters.set_node(memory, display)
    if looks:
        parameters.set("MutedLooks", looks)


def _set_look(display: Any, names: bool, glyph_scale: float) -> None:
    display.SetPointLabelsVisibility(names)
    display.SetGlyphScale(glyph_scale)


def _round_up(error_mm: float) -> float:
    """Return a top for the legend that divides into four round steps."""
    decade = 10.0 ** math.floor(math.log10(max(error_mm, 0.01)))
    return next(top * decade for top in (1, 2, 4, 6, 8, 10) if top * decade >= error_mm)
