"""The Jacobian map, the doubt map, the difference image and the checkerboard."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from adagradreg.core import colours
from adagradreg.core.errors import InputError
from adagradreg.core.parcels import Voxels
from NonrigidAdaGradRegLib import findings, transforms, views, volumes
from NonrigidAdaGradRegLib.job import Request, Steps
from NonrigidAdaGradRegLib.parameters import Parameters, Role
from NonrigidAdaGradRegLib.session import Session

NAMES = ("jacobian", "doubt", "difference", "checkerboard")
UNKNOWN_MM = -1
_NAME, _SOURCE = "NonrigidAdaGradReg.Map", "AdaGradRegMapOf"
_COLOURS, _FAINTEST = 256, 0.2


def read_volumes(transform: Any) -> Steps[dict[str, Any]]:
    """Return a checked transform and its two volumes, for the worker."""
    found, fixed, moving = findings.required(transform)
    space = transforms.moving_space(moving, transform)
    return {
        "transform": (yield from transforms.describe(transform, found.fixed)),
        "fixed": (yield from volumes.Placed.of(fixed).read()),
        "moving": (yield from volumes.Placed.of(moving, space).read()),
    }


def map_steps(session: Session, transform: Any, name: str) -> Steps[Any]:
    if name not in NAMES:
        text = _("There is no map '{name}'; use {known}.")
        raise InputError(text.format(name=name, known=", ".join(NAMES)))
    parameters, (found, fixed, _moving) = session.parameters, findings.required(transform)
    device = {"device": session.device_for(transform)}
    if name == "doubt":
        maps, scale = found.evidence.maps, colours.doubt_scale(found.evidence.voxel_mm)
        voxels = Voxels(np.nan_to_num(maps["doubt_mm"], nan=UNKNOWN_MM), maps.grid)
        node = _add(parameters, _("Doubt (mm)"), voxels)
        _colour(parameters, node, Role.DOUBT_COLOURS, scale)
        node.GetDisplayNode().SetInterpolate(False)
    elif name == "jacobian":
        described = yield from transforms.describe(transform, found.fixed)
        answer = yield Request("jacobian", {"transform": described, "grid": found.fixed} | device)
        node = _add(parameters, _("Jacobian"), answer["map"])
        _colour(parameters, node, Role.JACOBIAN_COLOURS, colours.JACOBIAN_SCALE)
    else:
        answer = yield Request(
            "blend", (yield from read_volumes(transform)) | {"name": name} | device
        )
        title, (low, high) = _("Checkerboard"), answer["window"]
        if name == "difference":
            title, low, high = _("Difference"), (low - high) / 3, (high - low) / 3
        node = _add(parameters, title, answer["map"])
        node.GetDisplayNode().SetWindowLevelMinMax(low, high)
    node.SetAttribute(_NAME, name)
    node.SetNodeReferenceID(_SOURCE, transform.GetID())
    is_coloured = name in ("jacobian", "doubt")
    views.show_volumes(fixed, node, 0.5 if is_coloured else 1)
    if is_coloured:
        _add_legend(node)
    return node


def shown(parameters: Parameters) -> str:
    """Return the name of the map that the views show for the judged transform, or nothing."""
    node, layers = (
        parameters.node(Role.MAP_VOLUME),
        slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"),
    )
    visible = node and any(layer.GetForegroundVolumeID() == node.GetID() for layer in layers)
    is_current = visible and node.GetNodeReference(_SOURCE) is parameters.judged_transform()
    return node.GetAttribute(_NAME) if is_current else ""


def remove(parameters: Parameters) -> None:
    if node := parameters.node(Role.MAP_VOLUME):
        # A legend would outlive its volume.
        displays = [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
        for doomed in (*displays[1:], node):
            slicer.mrmlScene.RemoveNode(doomed)


def _add(parameters: Parameters, title: str, voxels: Voxels) -> Any:
    remove(parameters)
    node = volumes.add_volume(title, voxels)
    node.SetName(title)
    node.GetDisplayNode().AutoWindowLevelOff()
    parameters.set_node(Role.MAP_VOLUME, node)
    return node


def _colour(parameters: Parameters, node: Any, role: Role, scale: colours.Scale) -> None:
    values, low = np.linspace(scale.low, scale.high, _COLOURS), scale.low
    if role is Role.DOUBT_COLOURS:
        # The first colour, which all values below the window get, stands for unknown.
        values[0], low = np.nan, -2 * scale.high / _COLOURS
    rgba, display = scale.rgba(values), node.GetDisplayNode()
    # Slicer shows a voxel's colour wholly or not at all.
    rgba[:, 3] = rgba[:, 3] > _FAINTEST
    table = views.colour_table(parameters, role, node.GetName(), rgba)
    display.SetAndObserveColorNodeID(table.GetID())
    display.SetWindowLevelMinMax(low, scale.high)


def _add_legend(node: Any) -> None:
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    legend.SetTitleText(node.GetName())
    legend.SetLabelFormat("%.1f")
    legend.SetNumberOfLabels(3)
    legend.SetVisibility(True)
    legend.SetPosition(0.03, 0.5)
    legend.SetSize(0.08, 0.3)
    legend.GetLabelTextProperty().SetFontFamilyToArial()
