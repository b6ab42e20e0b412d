"""Between volume nodes and arrays on LPS grids."""

import itertools
from collections.abc import Generator
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array, Grid, affine, transformed
from adagradreg.core.intensities import Intensities
from adagradreg.core.progress import Progress
from NonrigidAdaGradRegLib.transforms import FLIP, between, map_points

# Small, because a transform that Slicer must invert costs microseconds for each voxel.
_SLAB_VOXELS = 20_000
_MAX_GROWTH = 27


def problem_with(node: Any) -> str:
    """Return what keeps a node from being registered, as the end of a sentence; or nothing."""
    if not isinstance(node, slicer.vtkMRMLScalarVolumeNode) or not node.GetScene():
        return _("is not a volume in the scene")
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        return _("is empty")
    if image.GetNumberOfScalarComponents() != 1:
        return _("has several values per voxel")
    return _("is a single slice") if min(image.GetDimensions()) < 2 else ""


def as_seen(node: Any) -> Generator[Progress, None, tuple[Array, Grid]]:
    """Return a volume where the views show it, with its parent transforms applied."""
    voxels = _voxels_of(node.GetImageData())
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    first_ijk = affine(np.eye(3), node.GetImageData().GetExtent()[::2])
    ijk_to_local = slicer.util.arrayFromVTKMatrix(matrix) @ first_ijk
    parent = node.GetParentTransformNode()
    if parent is None or parent.IsTransformToWorldLinear():
        slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(parent, None, matrix)
        grid = _grid(slicer.util.arrayFromVTKMatrix(matrix) @ ijk_to_local, voxels.shape)
        direction = np.reshape(grid.direction, (3, 3))
        if np.allclose(direction.T @ direction, np.eye(3), atol=1e-4):
            return voxels, grid
    return (yield from _resampled(voxels, ijk_to_local, parent))


def _resampled(
    voxels: Array, ijk_to_local: Array, parent: Any
) -> Generator[Progress, None, tuple[Array, Grid]]:
    """Bring a sheared or deformed volume onto a regular grid that holds all of it."""
    lattice = np.array(
        list(itertools.product(*(np.linspace(0, n - 1, 9) for n in voxels.shape[::-1])))
    )
    world = map_points(between(parent, None), transformed(ijk_to_local, lattice))
    fitted = np.linalg.lstsq(np.c_[lattice, np.ones(len(lattice))], world, rcond=None)[0][:3].T
    # Keeps the first axis, and the plane of the slices, as they are.
    direction, stretch = np.linalg.qr(fitted)
    axes = direction * np.diag(stretch)
    index = np.linalg.solve(axes, world.T).T
    size = np.ceil(np.ptp(index, axis=0) - 0.01).astype(int) + 1
    if size.prod() > _MAX_GROWTH * voxels.size:
        raise InputError(
            _("A volume's parent transform spreads it too far; harden the transform first.")
        )
    ijk_to_world = affine(axes, axes @ index.min(axis=0))

    to_source, from_world = vtk.vtkGeneralTransform(), vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.DeepCopyTransform(from_world, between(None, parent))
    to_source.Concatenate(slicer.util.vtkMatrixFromArray(np.linalg.inv(ijk_to_local)))
    to_source.Concatenate(from_world)
    to_source.Concatenate(slicer.util.vtkMatrixFromArray(ijk_to_world))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(_image_of(voxels, copy=False))
    reslice.SetResliceTransform(to_source)
    reslice.SetInterpolationModeToLinear()
    reslice.SetBackgroundLevel(Intensities.of(voxels).background)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)

    result = np.empty(size[::-1], voxels.dtype)
    depth, height, width = result.shape
    rows = max(1, _SLAB_VOXELS // width)
    for k, j in itertools.product(range(depth), range(0, height, rows)):
        yield Progress(
            0, _("Applying a parent transform: slice {k} of {n}").format(k=k + 1, n=depth)
        )
        reslice.SetOutputExtent(0, width - 1, j, min(j + rows, height) - 1, k, k)
        reslice.Update()
        result[k, j : j + rows] = _voxels_of(reslice.GetOutput())[0]
    return result, _grid(ijk_to_world, result.shape)


def add_volume(name: str, voxels: Array, grid: Grid, like: Any = None) -> Any:
    """Add a volume to the scene, with the units and the look of `like`."""
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", scene.GenerateUniqueName(name))
    node.SetIJKToRASMatrix(
        slicer.util.vtkMatrixFromArray(FLIP @ grid.array_index_to_lps[:, [2, 1, 0, 3]])
    )
    node.SetAndObserveImageData(_image_of(voxels, copy=True))
    look = like.GetDisplayNode() if like else None
    if look and look.IsA("vtkMRMLScalarVolumeDisplayNode"):
        # Set up before it meets the voxels, which spares it a histogram.
        display = scene.AddNewNodeByClass("vtkMRMLScalarVolumeDisplayNode")
        display.AutoWindowLevelOff()
        display.SetWindowLevel(look.GetWindow(), look.GetLevel())
        display.SetAndObserveColorNodeID(look.GetColorNodeID())
        node.SetAndObserveDisplayNodeID(display.GetID())
    node.CreateDefaultDisplayNodes()
    for what in ("VoxelValueQuantity", "VoxelValueUnits"):
        if like and (source := getattr(like, f"Get{what}")()):
            entry = slicer.vtkCodedEntry()
            entry.Copy(source)
            getattr(node, f"Set{what}")(entry)
    return node


def diagonal_mm(node: Any) -> float:
    return float(
        np.linalg.norm(np.multiply(node.GetImageData().GetDimensions(), node.GetSpacing()))
    )


def _grid(ijk_to_ras: Array, shape: tuple[int, ...]) -> Grid:
    axes_lps = ijk_to_ras[:3, :3] * LPS_RAS_SIGNS[:, None]
    spacing, origin = np.linalg.norm(axes_lps, axis=0), ijk_to_ras[:3, 3] * LPS_RAS_SIGNS
    return Grid(
        shape[::-1], *(tuple(a.ravel().tolist()) for a in (spacing, origin, axes_lps / spacing))
    )


def _voxels_of(image: Any) -> Array:
    flat: Array = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return flat.reshape(image.GetDimensions()[::-1])


def _image_of(voxels: Array, copy: bool) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.ravel(), deep=copy))
    return image
