"""What the slice views show."""

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from adagradreg.core.geometry import LPS_RAS_SIGNS, Array
from NonrigidAdaGradRegLib.parameters import Parameters, Role
from NonrigidAdaGradRegLib.volumes import diagonal_mm, problem_with

_LINES_ACROSS = 36
_PURPLE = (0.8, 0.47, 0.85)


def show_volumes(background: Any, foreground: Any = None, opacity: float = 0.5) -> None:
    layers = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    was_empty = not any(layer.GetBackgroundVolumeID() for layer in layers)
    slicer.util.setSliceViewerLayers(background, foreground, foregroundOpacity=opacity)
    if was_empty or not all(
        _cuts(view, background) for view in slicer.util.getNodesByClass("vtkMRMLSliceNode")
    ):
        slicer.app.applicationLogic().FitSliceToAll()


def _cuts(view: Any, volume: Any) -> bool:
    """Tell whether the middle of a slice view lies within the volume's bounds."""
    bounds = [0.0] * 6
    volume.GetRASBounds(bounds)
    return all(
        bounds[2 * a] <= view.GetSliceToRAS().GetElement(a, 3) <= bounds[2 * a + 1]
        for a in range(3)
    )


def remember_layers() -> Callable[[], None]:
    """Return a function that brings back the volumes that the views show now."""
    layers = [
        (
            layer,
            layer.GetBackgroundVolumeID(),
            layer.GetForegroundVolumeID(),
            layer.GetForegroundOpacity(),
        )
        for layer in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    ]

    def restore() -> None:
        for layer, background, foreground, opacity in layers:
            if background and slicer.mrmlScene.GetNodeByID(background):
                layer.SetBackgroundVolumeID(background)
                layer.SetForegroundVolumeID(foreground)
                layer.SetForegroundOpacity(opacity)

    return restore


def result_volumes(parameters: Parameters) -> tuple[Any, Any, Any]:
    """Return the latest result's fixed, moving and warped volume; None for any that is gone."""
    return tuple(
        parameters.node(role)
        for role in (Role.RESULT_FIXED, Role.RESULT_MOVING, Role.WARPED_VOLUME)
    )


def show_result(parameters: Parameters, opacity: float = 0.5) -> None:
    """Show the warped volume over the fixed one, or for "before" the moving volume."""
    fixed, moving, warped = result_volumes(parameters)
    if fixed is not None:
        show_volumes(fixed, moving if parameters.get("ShowBefore") else warped, opacity)


def set_opacity(opacity: float) -> None:
    slicer.util.setSliceViewerLayers(foregroundOpacity=opacity)


def centre_on(markups: Any, row: int) -> None:
    logic = slicer.modules.markups.logic()
    logic.JumpSlicesToNthPointInMarkup(markups.GetID(), row, True)
    logic.FocusCamerasOnNthPointInMarkup(markups.GetID(), row)


def jump_to(place_lps: tuple[float, ...]) -> None:
    slicer.modules.markups.logic().JumpSlicesToLocation(*(LPS_RAS_SIGNS * place_lps), True)


def deformation_style(transform: Any) -> str:
    """Return `grid` or `arrows` if the transform is drawn so, else nothing."""
    display = transform.GetDisplayNode() if transform else None
    if display is None or not (display.GetVisibility() and display.GetVisibility2D()):
        return ""
    return {display.VIS_MODE_GRID: "grid", display.VIS_MODE_GLYPH: "arrows"}.get(
        display.GetVisualizationMode(), ""
    )


def show_deformation(transform: Any, style: str, volume: Any) -> None:
    if style and transform.GetDisplayNode() is None:
        transform.CreateDefaultDisplayNodes()
        # One colour, since Slicer's own scale would be read against the TRE legend.
        colours = vtk.vtkColorTransferFunction()
        for mm in (0, 1):
            colours.AddRGBPoint(mm, *_PURPLE)
        transform.GetDisplayNode().SetColorMap(colours)
    display = transform.GetDisplayNode()
    if display is None:
        return
    with slicer.util.NodeModify(display):
        display.SetVisibility(bool(style))
        display.SetVisibility2D(bool(style))
        display.SetVisualizationMode(
            display.VIS_MODE_GRID if style == "grid" else display.VIS_MODE_GLYPH
        )
        if style and not problem_with(volume):
            # Slicer's defaults are in millimetres, and would not suit a mouse.
            spacing_mm = diagonal_mm(volume) / _LINES_ACROSS
            display.SetGridSpacingMm(spacing_mm)
            display.SetGridResolutionMm(spacing_mm / 4)
            display.SetGlyphSpacingMm(spacing_mm)
            display.SetGlyphDisplayRangeMinMm(spacing_mm / 100)


def colour_table(parameters: Parameters, role: Role, name: str, rgba: Array) -> Any:
    node = parameters.node(role)
    if node is None:
        node = parameters.add_node(role, "vtkMRMLColorTableNode", name)
        # Hidden nodes are not saved.
        node.SetHideFromEditors(False)
        with slicer.util.NodeModify(node):
            node.SetTypeToUser()
            node.SetNumberOfColors(len(rgba))
            for index, colour in enumerate(rgba.tolist()):
                node.SetColor(index, str(index), *colour)
    return node
