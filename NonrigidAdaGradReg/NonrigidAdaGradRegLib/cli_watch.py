"""Tells the CLI module of its inputs' parent transforms, which Slicer leaves out of the files."""

import json
from typing import Any

import slicer
import vtk

from adagradreg.core.names import CLI_TITLE
from adagradreg.core.slicer_description import INPUTS
from NonrigidAdaGradRegLib.transforms import FLIP


class CliWatch(slicer.util.VTKObservationMixin):
    def __init__(self, node: Any) -> None:
        super().__init__()
        self.node = node
        self.addObserver(node, vtk.vtkCommand.ModifiedEvent, self._update)
        self._update()

    def _update(self, *_event: object) -> None:
        # A node gets its module only after it has joined the scene.
        if self.node.GetModuleTitle() != CLI_TITLE or not self.node.GetScene():
            return
        placements: dict[str, Any] = {}
        for name in INPUTS:
            node = slicer.mrmlScene.GetNodeByID(self.node.GetParameterAsString(name))
            if node is None:
                continue
            if not self.hasObserver(node, node.TransformModifiedEvent, self._update):
                self.addObserver(node, node.TransformModifiedEvent, self._update)
            if parent := node.GetParentTransformNode():
                placements[name], matrix = "curved", vtk.vtkMatrix4x4()
                if parent.IsTransformToWorldLinear() and parent.GetMatrixTransformToWorld(matrix):
                    placements[name] = (
                        FLIP @ slicer.util.arrayFromVTKMatrix(matrix) @ FLIP
                    ).tolist()
        self.node.SetParameterAsString("placements", json.dumps(placements))
