"""Between volume nodes and arrays on LPS grids."""

import itertools
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid, affine, transformed
from adagradreg.core.parcels import Voxels
from adagradreg.core.progress import Progress
from adagradreg.core.voxel_kinds import could_be_labels, outside_value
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
    most = 4 if min(image.GetDimensions()) == 1 else 1
    return _("has several values per voxel") if image.GetNumberOfScalarComponents() > most else ""


@dataclass(frozen=True)
class Placed:
    """Voxels where the views show them, or where they lie under the transform node `space`."""

    image: Any
    ijk_to_local: Array
    parent: Any
    space: Any

    @classmethod
    def of(cls, node: Any, space: Any = None, layer: Any = None) -> "Placed":
        """Take a volume node, or a layer of a segmentation node."""
        image, matrix = layer or node.GetImageData(), vtk.vtkMatrix4x4()
        (layer.GetImageToWorldMatrix if layer else node.GetIJKToRASMatrix)(matrix)
        first_ijk = affine(np.eye(3), image.GetExtent()[::2])
        ijk_to_local = slicer.util.arrayFromVTKMatrix(matrix) @ first_ijk
        return cls(image, ijk_to_local, node.GetParentTransformNode(), space)

    def grid(self) -> Grid:
        return self._own_grid() or _grid(*_regular_around(self))

    def read(self, labels: bool = False) -> Generator[Progress, None, Voxels]:
        if grid := self._own_grid():
            return Voxels(voxels_of(self.image), grid)
        return (yield from _resampled(self, labels))

    def _own_grid(self) -> Grid | None:
        """Return None if the parents bend or shear it."""
        linear = vtk.vtkTransform()
        if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(
            between(self.parent, self.space), linear
        ):
            return None
        to_ras = slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) @ self.ijk_to_local
        grid = _grid(to_ras, self.image.GetDimensions()[::-1])
        direction = np.reshape(grid.direction, (3, 3))
        return grid if np.allclose(direction.T @ direction, np.eye(3), atol=1e-4) else None


def _regular_around(placed: Placed) -> tuple[Array, tuple[int, ...]]:
    """Return the matrix and the shape of a regular grid that holds a bent or sheared volume."""
    counts = placed.image.GetDimensions()
    lattice = np.array(
        list(itertools.product(*(np.linspace(0, max(n - 1, 1e-3), 9) for n in counts)))
    )
    world = map_points(
        between(placed.parent, placed.space), transformed(placed.ijk_to_local, lattice)
    )
    fitted = np.linalg.lstsq(np.c_[lattice, np.ones(len(lattice))], world, rcond=None)[0][:3].T
    # Keeps the first axis, and the plane of the slices, as they are.
    direction, stretch = np.linalg.qr(fitted)
    axes = direction * np.diag(stretch)
    index = np.linalg.solve(axes, world.T).T
    size = np.ceil(np.ptp(index, axis=0) - 0.01).astype(int) + 1
    if size.prod() > _MAX_GROWTH * np.prod(counts):
        raise InputError(
            _("A volume's parent transform spreads it too far; harden the transform first.")
        )
    return affine(axes, axes @ index.min(axis=0)), tuple(size[::-1].tolist())


def _resampled(placed: Placed, labels: bool) -> Generator[Progress, None, Voxels]:
    voxels, (ijk_to_world, shape) = voxels_of(placed.image), _regular_around(placed)
    to_source, from_world = vtk.vtkGeneralTransform(), vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.DeepCopyTransform(from_world, between(placed.space, placed.parent))
    to_source.Concatenate(slicer.util.vtkMatrixFromArray(np.linalg.inv(placed.ijk_to_local)))
    to_source.Concatenate(from_world)
    to_source.Concatenate(slicer.util.vtkMatrixFromArray(ijk_to_world))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(image_of(voxels, copy=False))
    reslice.SetResliceTransform(to_source)
    if not (labels or could_be_labels(voxels)):
        reslice.SetInterpolationModeToLinear()
    if not labels:
        reslice.SetBackgroundLevel(float(np.mean(outside_value(voxels))))
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)

    result = np.empty(shape + voxels.shape[3:], voxels.dtype)
    depth, height, width = shape
    rows = max(1, _SLAB_VOXELS // width)
    for k, j in itertools.product(range(depth), range(0, height, rows)):
        yield Progress(
            0, _("Applying a parent transform: slice {k} of {n}").format(k=k + 1, n=depth)
        )
        reslice.SetOutputExtent(0, width - 1, j, min(j + rows, height) - 1, k, k)
        reslice.Update()
        result[k, j : j + rows] = voxels_of(reslice.GetOutput())[0]
    return Voxels(result, _grid(ijk_to_world, shape))


def ijk_to_ras(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray(FLIP @ grid.array_index_to_lps[:, [2, 1, 0, 3]])


def fill(node: Any, voxels: Voxels) -> None:
    node.SetIJKToRASMatrix(ijk_to_ras(voxels.grid))
    node.SetAndObserveImageData(image_of(voxels.array, copy=True))


def add_volume(name: str, voxels: Voxels, like: Any = None) -> Any:
    """Add a volume to the scene, with the units and the look of `like`."""
    scene = slicer.mrmlScene
    kind = "Vector" if voxels.array.ndim > 3 else "Scalar"
    node = scene.AddNewNodeByClass(f"vtkMRML{kind}VolumeNode", scene.GenerateUniqueName(name))
    fill(node, voxels)
    look = like.GetDisplayNode() if like else None
    if look and look.IsA("vtkMRMLScalarVolumeDisplayNode"):
        # Set up before it meets the voxels, which spares it a histogram.
        display = scene.AddNewNodeByClass(f"vtkMRML{kind}VolumeDisplayNode")
        display.AutoWindowLevelOff()
        display.SetWindowLevel(look.GetWindow(), look.GetLevel())
        display.SetAndObserveColorNodeID(look.GetColorNodeID() or "")
        node.SetAndObserveDisplayNodeID(display.GetID())
    node.CreateDefaultDisplayNodes()
    if like:
        copy_units(like, node)
    return node


def copy_look(like: Any, node: Any) -> None:
    for volume in (like, node):
        volume.CreateDefaultDisplayNodes()
    node.GetDisplayNode().CopyContent(like.GetDisplayNode())


def copy_units(like: Any, node: Any) -> None:
    for what in ("VoxelValueQuantity", "VoxelValueUnits"):
        if source := getattr(like, f"Get{what}")():
            entry = slicer.vtkCodedEntry()
            entry.Copy(source)
            getattr(node, f"Set{what}")(entry)


def diagonal_mm(node: Any) -> float:
    return float(
        np.linalg.norm(np.multiply(node.GetImageData().GetDimensions(), node.GetSpacing()))
    )


def _grid(to_ras: Array, shape: tuple[int, ...]) -> Grid:
    return Grid.from_matrix(FLIP @ to_ras[:, [2, 1, 0, 3]], shape)


def voxels_of(image: Any) -> Array:
    flat: Array = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return flat.reshape(*image.GetDimensions()[::-1], *flat.shape[1:])


def image_of(voxels: Array, copy: bool) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(voxels.shape[2::-1])
    image.GetPointData().SetScalars(
        numpy_support.numpy_to_vtk(voxels.reshape(-1, *voxels.shape[3:]), deep=copy)
    )
    return image
