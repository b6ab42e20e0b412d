"""Between the engine's transform and transform nodes."""

from collections.abc import Generator
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from adagradreg.core.geometry import LPS_RAS_SIGNS, Array, Grid, affine, transformed
from adagradreg.core.parcels import Motion, Spline, Voxels
from adagradreg.core.progress import Progress

FLIP = affine(np.diag(LPS_RAS_SIGNS), np.zeros(3))
"""From LPS to RAS, and back."""
INITIAL_ROLE = "AdaGradRegInitial"
"""From a result to the transform that it started from, and includes."""
_FEWEST_FIELD_POINTS, _POINTS_PER_KNOT = 400_000, 3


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
    parts, spline = parts_of(node), None
    if parts and _is_plain_spline(parts[0]):
        spline = _coefficients_of(parts.pop(0))
    linear_lps = _linear_lps(parts)
    return None if linear_lps is None else Motion(linear_lps, spline)


def parts_of(node: Any) -> list[Any]:
    """Return VTK's transforms from the world into a node, in the order in which they apply."""
    found = vtk.vtkCollection()
    slicer.vtkMRMLTransformNode.FlattenGeneralTransform(found, between(None, node))
    return list(found)


def numbers_of(part: Any) -> Any:
    """Return the image that holds a B-spline's coefficients or a field's vectors; else None."""
    part.Update()
    if part.IsA("vtkBSplineTransform"):
        return part.GetCoefficientData()
    return part.GetDisplacementGrid() if part.IsA("vtkGridTransform") else None


def _linear_lps(parts: list[Any]) -> Array | None:
    linear_ras = np.eye(4)
    for part in parts:
        if not part.IsA("vtkLinearTransform"):
            return None
        linear_ras = slicer.util.arrayFromVTKMatrix(part.GetMatrix()) @ linear_ras
    return np.asarray(FLIP @ linear_ras @ FLIP)


def _is_plain_spline(part: Any) -> bool:
    if not part.IsA("vtkOrientedBSplineTransform"):
        return False
    part.Update()
    bulk = part.GetBulkTransformMatrix()
    plain = part.GetDisplacementScale() == 1 and (bulk is None or bulk.IsIdentity())
    return bool(plain and part.GetBorderModeAsString() == "Zero" and not part.GetInverseFlag())


def _grid_of(part: Any) -> Grid:
    image = numbers_of(part)
    turn = part.GetGridDirectionMatrix() if hasattr(part, "GetGridDirectionMatrix") else None
    direction = FLIP @ (slicer.util.arrayFromVTKMatrix(turn) if turn else np.eye(4))
    origin = tuple((LPS_RAS_SIGNS * image.GetOrigin()).tolist())
    return Grid(
        image.GetDimensions(), image.GetSpacing(), origin, tuple(direction[:3, :3].ravel().tolist())
    )


def _vectors_ras(part: Any) -> Array:
    image = numbers_of(part)
    vectors: Array = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return vectors.reshape(*image.GetDimensions()[::-1], 3)


def _coefficients_of(spline: Any) -> Spline:
    return Spline(_grid_of(spline), np.moveaxis(_vectors_ras(spline) * LPS_RAS_SIGNS, 3, 0))


def describe(node: Any, fixed: Grid) -> Generator[Progress, None, Motion | Voxels]:
    """Return any transform for the worker: exactly, or as a field with all the detail it has."""
    if motion := motion_of(node):
        return motion
    first, *rest = parts = parts_of(node)
    is_field = first.IsA("vtkGridTransform") and not first.GetInverseFlag()
    if is_field and (linear_lps := _linear_lps(rest)) is not None:
        return (yield from _field_of(first, linear_lps, fixed))
    grid, mapping = _sampling_grid(parts, fixed), between(None, node)
    vectors = np.empty((*grid.size[::-1], 3), np.float32)
    for k, plane in enumerate(vectors):
        yield Progress(0, _("Reading the transform"))
        points_ras = _plane_lps(grid, k) * LPS_RAS_SIGNS
        plane.flat = (map_points(mapping, points_ras) - points_ras) * LPS_RAS_SIGNS
    return Voxels(vectors, grid)


def _field_of(part: Any, linear_lps: Array, fixed: Grid) -> Generator[Progress, None, Voxels]:
    """Return a field on its own points, over the fixed image. Beyond them, VTK repeats the last."""
    own, stored_ras = _grid_of(part), _vectors_ras(part)
    index = own.array_indices(fixed.corners_lps(of_centres=True)).round(3)
    z, y, x = map(np.arange, np.floor(index.min(axis=0)), np.ceil(index.max(axis=0)) + 1)
    origin = transformed(own.array_index_to_lps, np.array([z[0], y[0], x[0]]))
    grid = Grid((len(x), len(y), len(z)), own.spacing, tuple(origin.tolist()), own.direction)
    z, y, x = (a.clip(0, n - 1).astype(int) for a, n in zip((z, y, x), own.size[::-1], strict=True))
    vectors = np.empty((*grid.size[::-1], 3), np.float32)
    for k, plane in enumerate(vectors):
        yield Progress(0, _("Reading the transform"))
        stored, points_lps = stored_ras[z[k]][np.ix_(y, x)].reshape(-1, 3), _plane_lps(grid, k)
        shifts_ras = stored * part.GetDisplacementScale() + part.GetDisplacementShift()
        plane.flat = transformed(linear_lps, points_lps + shifts_ras * LPS_RAS_SIGNS) - points_lps
    return Voxels(vectors, grid)


def _sampling_grid(parts: list[Any], fixed: Grid) -> Grid:
    """Return points over the fixed image, as close as the finest part needs, or as its voxels."""
    size = np.array(fixed.size)
    extent_mm = (size - 1) * fixed.spacing
    steps_mm = [(np.prod(extent_mm[size > 1]) / _FEWEST_FIELD_POINTS) ** (1 / sum(size > 1))]
    for part in filter(numbers_of, parts):
        per_interval = _POINTS_PER_KNOT if part.IsA("vtkBSplineTransform") else 1
        steps_mm.append(min(numbers_of(part).GetSpacing()) / per_interval)
    counts = np.minimum(size, np.ceil(extent_mm / min(steps_mm)).astype(int) + 1)
    spacing = np.where(counts > 1, extent_mm / np.maximum(counts - 1, 1), fixed.spacing)
    return Grid(tuple(counts.tolist()), tuple(spacing.tolist()), fixed.origin, fixed.direction)


def _plane_lps(grid: Grid, k: int) -> Array:
    return grid.part((slice(k, k + 1), slice(None), slice(None))).points_lps()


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
