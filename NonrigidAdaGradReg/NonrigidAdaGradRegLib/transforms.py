"""Between the engine's transform and transform nodes."""

from collections.abc import Generator
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from adagradreg.core.geometry import LPS_RAS_SIGNS, Array, Grid, affine
from adagradreg.core.parcels import Motion, Spline, Voxels
from adagradreg.core.progress import Progress

FLIP = affine(np.diag(LPS_RAS_SIGNS), np.zeros(3))
"""From LPS to RAS, and back."""
INITIAL_ROLE = "AdaGradRegInitial"
"""From a result to the transform that it started from, and includes."""
_FIELD_POINTS = 400_000


def make_transform(motion: Motion, always_general: bool = False) -> Any:
    """Return the node that Slicer would make of the engine's `transform.h5`, outside the scene."""
    linear = vtk.vtkTransform()
    linear.SetMatrix((FLIP @ motion.linear_lps @ FLIP).ravel().tolist())
    is_linear, whole = motion.spline is None and not always_general, linear
    node = slicer.vtkMRMLLinearTransformNode() if is_linear else slicer.vtkMRMLTransformNode()
    if motion.spline is not None:
        whole = vtk.vtkGeneralTransform()
        whole.PostMultiply()
        whole.Concatenate(_spline(motion.spline.knots, motion.spline.coefficients_lps))
        whole.Concatenate(linear)
    # Fixed to moving is how a volume under the node is resampled: from the parent.
    node.SetAndObserveTransformFromParent(whole)
    return node


def _spline(knots: Grid, coefficients_lps: Array) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(knots.size)
    image.SetSpacing(knots.spacing)
    image.SetOrigin((LPS_RAS_SIGNS * knots.origin).tolist())
    vectors_ras = np.ascontiguousarray(coefficients_lps.reshape(3, -1).T * LPS_RAS_SIGNS)
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(vectors_ras, deep=True))
    spline = slicer.vtkOrientedBSplineTransform()
    direction = FLIP @ affine(np.reshape(knots.direction, (3, 3)), np.zeros(3))
    spline.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(direction))
    spline.SetCoefficientData(image)
    spline.SetBorderModeToZero()
    return spline


def motion_of(node: Any) -> Motion | None:
    """Undo `make_transform`, if the node with its parents is linear or has that shape."""
    found = vtk.vtkCollection()
    slicer.vtkMRMLTransformNode.FlattenGeneralTransform(found, between(None, node))
    parts, spline, linear_ras = list(found), None, np.eye(4)
    if parts and _is_plain_spline(parts[0]):
        spline = _coefficients_of(parts.pop(0))
    for part in parts:
        if not part.IsA("vtkLinearTransform"):
            return None
        linear_ras = slicer.util.arrayFromVTKMatrix(part.GetMatrix()) @ linear_ras
    return Motion(FLIP @ linear_ras @ FLIP, spline)


def _is_plain_spline(part: Any) -> bool:
    if not part.IsA("vtkOrientedBSplineTransform"):
        return False
    part.Update()
    bulk = part.GetBulkTransformMatrix()
    plain = part.GetDisplacementScale() == 1 and (bulk is None or bulk.IsIdentity())
    return bool(plain and not part.GetInverseFlag())


def _coefficients_of(spline: Any) -> Spline:
    image, turn = spline.GetCoefficientData(), spline.GetGridDirectionMatrix()
    direction = FLIP @ (slicer.util.arrayFromVTKMatrix(turn) if turn else np.eye(4))
    origin = tuple((LPS_RAS_SIGNS * image.GetOrigin()).tolist())
    size = image.GetDimensions()
    knots = Grid(size, image.GetSpacing(), origin, tuple(direction[:3, :3].ravel().tolist()))
    vectors_ras = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return Spline(knots, (vectors_ras * LPS_RAS_SIGNS).T.reshape(3, *size[::-1]))


def describe(node: Any, fixed: Grid) -> Generator[Progress, None, Motion | Voxels]:
    """Return any transform for the worker: exactly, or else as a field over the fixed grid."""
    if motion := motion_of(node):
        return motion
    size = np.array(fixed.size)
    extent_mm = (size - 1) * fixed.spacing
    step_mm = (np.prod(extent_mm[size > 1]) / _FIELD_POINTS) ** (1 / np.count_nonzero(size > 1))
    counts = np.minimum(size, np.ceil(extent_mm / step_mm).astype(int) + 1)
    spacing = tuple(
        np.where(counts > 1, extent_mm / np.maximum(counts - 1, 1), fixed.spacing).tolist()
    )
    grid = Grid(tuple(counts.tolist()), spacing, fixed.origin, fixed.direction)
    mapping, points_ras = between(None, node), grid.points_lps() * LPS_RAS_SIGNS
    planes = []
    for plane in np.split(points_ras, grid.size[2]):
        yield Progress(0, _("Reading the transform"))
        planes.append((map_points(mapping, plane) - plane) * LPS_RAS_SIGNS)
    return Voxels(np.reshape(planes, (*grid.size[::-1], 3)), grid)


def between(source: Any, target: Any) -> Any:
    """Return the map between the spaces under two transform nodes; None is the world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def map_points(transform: Any, points_ras: Array) -> Array:
    source, mapped = vtk.vtkPoints(), vtk.vtkPoints()
    source.SetData(numpy_support.numpy_to_vtk(np.ascontiguousarray(points_ras, float)))
    mapped.SetDataTypeToDouble()
    transform.TransformPoints(source, mapped)
    return np.array(numpy_support.vtk_to_numpy(mapped.GetData())).reshape(-1, 3)


def moving_space(node: Any, transform: Any) -> Any:
    """Return the transform, or one that it includes, if the user has put the node under it.

    Otherwise return None, for the world. Either way the transform then counts exactly once.
    """
    while transform is not None and not _is_under(node, transform):
        transform = transform.GetNodeReference(INITIAL_ROLE)
    return transform


def _is_under(node: Any, transform: Any) -> bool:
    parent = node.GetParentTransformNode()
    return parent is not None and (parent is transform or _is_under(parent, transform))
