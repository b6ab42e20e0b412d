"""A few numbers that change when a node's contents are edited, and not when it is saved."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
from vtk.util import numpy_support

from adagradreg.core.geometry import Array, transformed
from NonrigidAdaGradRegLib import regions, transforms
from NonrigidAdaGradRegLib.volumes import Placed, voxels_of

SAME_MM = 0.02
_MOST_REMEMBERED = 5000
_remembered: dict[tuple[str, int], Any] = {}


def agree(now: Any, before: Any) -> bool:
    return np.shape(now) == np.shape(before) and np.allclose(now, before, rtol=0, atol=SAME_MM)


def of_volume(node: Any) -> list[float]:
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        return []
    return [_once(lambda voxels: zlib.crc32(voxels.data), image)]


def of_transform(node: Any) -> list[float]:
    """Sum each curved part's numbers, so that a local edit shows too."""
    images = filter(None, map(transforms.numbers_of, transforms.parts_of(node)))
    return [_once(_sum_of_sizes, image) for image in images]


def of_region(region: Any, transform: Any) -> list[float]:
    """`transform` is taken off, if the user has put the region under it."""
    node, part = region if isinstance(region, tuple) else (region, None)
    if node.IsA("vtkMRMLMarkupsROINode"):
        sizes, places = node.GetSize(), slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix())
        local_ras = transformed(places, np.eye(4, 3) * sizes)
    elif node.IsA("vtkMRMLSegmentationNode"):
        sizes, local_ras = _of_segments(node, part)
    else:
        sizes = of_volume(node)
        to_local = Placed.of(node).ijk_to_local if sizes else np.eye(4)
        local_ras = transformed(to_local, 100 * np.eye(4, 3))
    space = transforms.between(
        node.GetParentTransformNode(), transforms.moving_space(node, transform)
    )
    return [*sizes, *transforms.map_points(space, np.reshape(local_ras, (-1, 3))).ravel().tolist()]


def _of_segments(node: Any, part: Any) -> tuple[list[float], Any]:
    """Return each one's name, size and centre. Saving changes their layers, values and extents."""
    whole, sizes, centres = node.GetSegmentation(), list[float](), []
    for key in regions.parts_of(node) if part is None else regions.named_parts(node, part):
        segment = whole.GetSegment(key)
        source = segment.GetRepresentation(whole.GetSourceRepresentationName())
        if source is None or not source.GetNumberOfPoints():
            continue
        if source.IsA("vtkImageData"):
            moments = _once(_moments, source)
            if segment.GetLabelValue() not in moments:
                continue
            size, centre_ijk = moments[segment.GetLabelValue()]
            centre = transformed(Placed.of(node, None, source).ijk_to_local, centre_ijk)
        else:
            points = numpy_support.vtk_to_numpy(source.GetPoints().GetData())
            size, centre = len(points), points.mean(axis=0, dtype=float)
        sizes += [zlib.crc32(segment.GetName().encode()), size]
        centres.append(centre)
    return sizes, centres


def _moments(labels: Array) -> dict[int, tuple[int, Array]]:
    """Return each label's number of voxels, and its centre as i, j, k."""
    index = np.nonzero(labels > 0)
    values = labels[index].astype(np.intp)
    counts, sums = np.bincount(values), np.array([np.bincount(values, i) for i in index[::-1]])
    return {v: (int(counts[v]), sums[:, v] / counts[v]) for v in np.flatnonzero(counts).tolist()}


def _sum_of_sizes(vectors: Array) -> float:
    return float(np.abs(vectors).sum(dtype=float))


def _once(measure: Callable[[Array], Any], image: Any) -> Any:
    """VTK gives every modification a time of its own."""
    key = image.GetAddressAsString("vtkObject"), image.GetMTime()
    if key not in _remembered:
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = measure(voxels_of(image))
    return _remembered[key]
