"""Label maps, segmentations and ROI boxes as structures. `(node, name)` takes one of several."""

from collections import deque
from collections.abc import Generator
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from adagradreg.core.comparison import RGB
from adagradreg.core.errors import InputError
from adagradreg.core.evidence import Evidence
from adagradreg.core.geometry import Grid
from adagradreg.core.parcels import Layer, Voxels
from adagradreg.core.progress import Progress
from adagradreg.core.structures import Structure
from adagradreg.core.verdict import Focus
from NonrigidAdaGradRegLib.transforms import FLIP, between, moving_space
from NonrigidAdaGradRegLib.volumes import Placed, ijk_to_ras, image_of, voxels_of

LABELMAP, SURFACE = "Binary labelmap", "Closed surface"
GEOMETRY = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
SEGMENT_EVENTS = [
    getattr(slicer.vtkSegmentation, name)
    for name in (
        "SourceRepresentationModified",
        "SegmentAdded",
        "SegmentRemoved",
        "SegmentModified",
    )
]
_MOST_LABELS = 500


def node_of(region: Any) -> Any:
    return region[0] if isinstance(region, tuple) else region


def is_region(region: Any) -> bool:
    kinds = (
        slicer.vtkMRMLScalarVolumeNode
        | slicer.vtkMRMLSegmentationNode
        | slicer.vtkMRMLMarkupsROINode
    )
    return isinstance(node_of(region), kinds)


def parts_of(node: Any) -> dict[str, str]:
    """Return the name of each segment or label, by its ID or value."""
    if isinstance(node, slicer.vtkMRMLSegmentationNode):
        whole = node.GetSegmentation()
        return {key: whole.GetSegment(key).GetName() for key in whole.GetSegmentIDs()}
    if isinstance(node, slicer.vtkMRMLLabelMapVolumeNode) and node.GetImageData():
        voxels = voxels_of(node.GetImageData())
        values = np.unique(voxels[voxels > 0])[:_MOST_LABELS]
        return {str(int(value)): str(int(value)) for value in values}
    return {}


def named_parts(node: Any, part: Any) -> dict[str, str]:
    wanted = str(part).strip().casefold()
    return {
        k: name for k, name in parts_of(node).items() if wanted in (k.casefold(), name.casefold())
    }


def read(region: Any, grid: Grid, transform: Any = None) -> Generator[Progress, None, list[Layer]]:
    """`grid` is that of the image that the region belongs to."""
    node, part = region if isinstance(region, tuple) else (region, None)
    space = moving_space(node, transform)
    if node.IsA("vtkMRMLMarkupsROINode"):
        return [_box(node, space)]
    chosen = None
    if part is not None:
        chosen = named_parts(node, part)
        if not chosen:
            text = _("A chosen structure, '{part}', does not exist; choose another.")
            raise InputError(text.format(part=part))
    if not node.IsA("vtkMRMLSegmentationNode"):
        if node.GetImageData() is None:
            return []
        labels = yield from Placed.of(node, space).read(labels=True)
        return [Layer(labels, {int(k): name for k, name in chosen.items()} if chosen else None)]
    layers = []
    for image, segments in layers_of(_with_labelmaps(node.GetSegmentation(), grid)).items():
        names = {s.GetLabelValue(): s.GetName() for k, s in segments if not chosen or k in chosen}
        if names:
            layers.append(
                Layer((yield from Placed.of(node, space, image).read(labels=True)), names)
            )
    return layers


def layers_of(segmentation: Any) -> dict[Any, list[tuple[str, Any]]]:
    """Return each label image that holds anything, with the ID and the segment of all in it."""
    layers: dict[Any, list[tuple[str, Any]]] = {}
    for key in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(key)
        image = segment.GetRepresentation(LABELMAP)
        if image is not None and not image.IsEmpty():
            layers.setdefault(image, []).append((key, segment))
    return layers


def segmentation(layers: Voxels, names: list[str]) -> Any:
    """Return a node outside the scene, with a segment for each component."""
    node, masks = (
        slicer.vtkMRMLSegmentationNode(),
        layers.array.reshape(*layers.grid.size[::-1], -1),
    )
    for number, name in enumerate(names):
        segment, image = slicer.vtkSegment(), slicer.vtkOrientedImageData()
        image.ShallowCopy(image_of(np.ascontiguousarray(masks[..., number]), copy=True))
        image.SetImageToWorldMatrix(ijk_to_ras(layers.grid))
        segment.SetName(name)
        segment.SetColor(RGB[number % len(RGB)])
        segment.AddRepresentation(LABELMAP, image)
        node.GetSegmentation().AddSegment(segment, f"Segment_{number + 1}")
    return node


def geometry_text(grid: Grid) -> str:
    extent = [end for count in grid.size for end in (0, count - 1)]
    return str(slicer.vtkSegmentationConverter.SerializeImageGeometry(ijk_to_ras(grid), extent))


def focus(region: Any, evidence: Evidence) -> Focus | None:
    if region is None:
        return None
    layers: list[Layer] = []

    def collect() -> Generator[Progress, None, None]:
        layers.extend((yield from read(region, evidence.maps.grid)))

    deque(collect(), maxlen=0)
    structures = []
    for layer in layers:
        array, names = layer.labels.array, layer.names
        inside = array != 0 if names is None else np.isin(array, list(names))
        name = ", ".join(names.values()) if names else _("the label map")
        if inside.any():
            structures.append(Structure(name, inside, layer.labels.grid).cropped())
    if not structures:
        raise InputError(
            _("The structure that the verdict is limited to is empty; choose another.")
        )
    return Focus.of(structures, evidence)


def _with_labelmaps(segmentation: Any, grid: Grid) -> Any:
    """Contours from DICOM-RT are converted in a copy, which leaves the user's node as it is."""
    if segmentation.ContainsRepresentation(LABELMAP):
        return segmentation
    copy = slicer.vtkSegmentation()
    copy.DeepCopy(segmentation)
    if not copy.GetConversionParameter(GEOMETRY):
        copy.SetConversionParameter(GEOMETRY, geometry_text(grid))
    copy.CreateRepresentation(LABELMAP)
    return copy


def _box(node: Any, space: Any) -> Layer:
    if node.GetInsideOut():
        raise InputError(_("An inside-out ROI cannot be used; make a segment of it."))
    if not node.GetNumberOfDefinedControlPoints() or min(node.GetSize()) <= 0:
        raise InputError(_("The ROI has no volume; draw it."))
    # As Slicer draws it: a box stays a box under any transform.
    to_space, linear = (
        slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix()),
        vtk.vtkTransform(),
    )
    if space is not None:
        to_space = slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix())
        if node.GetParentTransformNode().IsGeneralTransformLinear(
            between(node.GetParentTransformNode(), space), linear
        ):
            to_space = slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) @ to_space
    to_lps = FLIP @ to_space
    box = Structure.box("box", to_lps[:3, 3], to_lps[:3, :3] * node.GetSize())
    return Layer(Voxels(box.voxels.view(np.uint8), box.grid), {1: _("the box")})
