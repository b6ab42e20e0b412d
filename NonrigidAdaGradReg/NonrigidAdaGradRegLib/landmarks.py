"""Markups lists as landmarks: reading, pairing and measuring them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS
from adagradreg.core.landmarks import Landmarks, Pairs, pair, pairs_of
from adagradreg.core.pair_memory import PairMemory
from adagradreg.core.settings import Settings
from adagradreg.core.tre import Tre
from adagradreg.files.landmarks import as_landmarks
from NonrigidAdaGradRegLib.findings import guides_of
from NonrigidAdaGradRegLib.transforms import between, map_points, moving_space
from NonrigidAdaGradRegLib.volumes import Placed, problem_with

READING = "NonrigidAdaGradReg.Reading"


@dataclass(frozen=True)
class Assessment:
    pairs: Pairs
    indices: list[tuple[int, int]]
    """Each pair's rows in the fixed and the moving list."""
    fixed_ids: list[str]
    tre: Tre | None


def read(node: Any, transform: Any = None) -> Landmarks:
    """Return a list's points where they are seen, less `transform` if it is applied to them."""
    if not isinstance(node, slicer.vtkMRMLMarkupsNode):
        raise InputError(_("Landmarks must be two point lists; give both, or neither."))
    rows = range(node.GetNumberOfControlPoints())
    local_ras = np.array([tuple(node.GetNthControlPointPosition(n)) for n in rows]).reshape(-1, 3)
    space = moving_space(node, transform)
    points_lps = (
        map_points(between(node.GetParentTransformNode(), space), local_ras) * LPS_RAS_SIGNS
    )
    points_lps[[node.GetNthControlPointPositionStatus(n) != node.PositionDefined for n in rows]] = (
        np.nan
    )
    return Landmarks(points_lps, tuple(node.GetNthControlPointLabel(n) for n in rows))


def measure(fixed: Any, moving: Any, transform: Any) -> Tre:
    if not isinstance(transform, slicer.vtkMRMLTransformNode):
        raise InputError(_("The transform must be a transform node."))
    return _tre(pair(read(fixed), read(moving, transform)), transform)


def assess(
    fixed: Any, moving: Any, transform: Any, memory: PairMemory, initial: Any = None
) -> Assessment:
    """Pair whatever can be paired. Lists that are still being edited are no error."""
    lists = read(fixed), read(moving, initial or transform)
    ids = [
        [node.GetNthControlPointID(n) for n in range(node.GetNumberOfControlPoints())]
        for node in (fixed, moving)
    ]
    pairs, indices = pairs_of(*lists, *memory.match([side.names for side in lists], ids))
    tre = _tre(pairs, transform) if transform and indices else None
    return Assessment(pairs, indices, [ids[0][row] for row, _other in indices], tre)


def _tre(pairs: Pairs, transform: Any) -> Tre:
    # From the world into the node is the direction that is stored; the other is found by iteration.
    mapped_ras = map_points(between(None, transform), pairs.fixed_lps * LPS_RAS_SIGNS)
    return Tre.of(pairs, mapped_ras * LPS_RAS_SIGNS, guides_of(transform))


def add_list(name: str, landmarks: Landmarks | None = None) -> Any:
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", scene.GenerateUniqueName(name))
    node.CreateDefaultDisplayNodes()
    if landmarks is not None:
        with slicer.util.NodeModify(node):
            for point_ras, label in zip(
                landmarks.points_lps * LPS_RAS_SIGNS, landmarks.names, strict=True
            ):
                row = node.AddControlPoint(np.nan_to_num(point_ras).tolist(), label)
                if np.isnan(point_ras).any():
                    node.UnsetNthControlPointPosition(row)
    return node


def load(path: Any, volume: Any, space: str) -> Any:
    """The list goes under its volume's parent transform, and says how it was read."""
    placed = None if problem_with(volume) else Placed.of(volume, volume.GetParentTransformNode())
    grid, space = placed.grid() if placed else None, Settings(landmark_space=space).landmark_space
    found = as_landmarks(Path(path), "", grid, space)
    node = add_list(Path(path).name.partition(".")[0], found)
    node.SetAttribute(READING, found.reading)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID() if placed else None)
    return node
