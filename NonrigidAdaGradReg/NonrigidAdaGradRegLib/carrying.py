"""Carrying volumes, doses, segmentations, models and markups through a result, as new nodes."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS, Grid
from adagradreg.core.names import KINDS, SIDES
from adagradreg.core.parcels import Voxels
from adagradreg.core.voxel_kinds import kind_of
from adagradreg.files.models import moved, points_of
from NonrigidAdaGradRegLib import findings, landmarks, regions, transforms, volumes
from NonrigidAdaGradRegLib.job import Request, Steps
from NonrigidAdaGradRegLib.registration import check_engine
from NonrigidAdaGradRegLib.session import Session

_DOSE = "DicomRtImport.DoseVolume"
# They name the files that the original came from, which would be taken for the copy's.
_NOT_COPIED = ("DICOM.instanceUIDs", "DICOM.ReferencedInstanceUIDs")


def carry_steps(
    session: Session, transform: Any, node: Any, to: str, grid: Any, kind: str = "auto"
) -> Steps[Any]:
    """`grid` is a volume whose grid to take, in place of the fixed or the moving volume's."""
    check_engine(session)
    return _Carriage(session, transform, node, to, grid, kind).steps()


class _Carriage:
    def __init__(
        self, session: Session, transform: Any, node: Any, to: str, reference: Any, kind: str
    ) -> None:
        if to not in SIDES:
            raise InputError(_("to cannot be '{to}'; use fixed or moving.").format(to=to))
        if kind not in KINDS:
            text = _("kind cannot be '{kind}'; use {known}.")
            raise InputError(text.format(kind=kind, known=", ".join(KINDS)))
        is_transform = isinstance(transform, slicer.vtkMRMLTransformNode)
        self._motion = transforms.motion_of(transform) if is_transform else None
        if self._motion is None:
            raise InputError(
                _("Choose a result of this module, or a linear transform, to carry through.")
            )
        target = findings.volumes_of(transform)[SIDES.index(to)]
        self._reference = reference = reference or target
        if volumes.problem_with(reference):
            raise InputError(_("The transform's own volume is gone; choose a volume for the grid."))
        self._node, self._to, self._transform = node, to, transform
        # On the moving side, the user may have put things under the result.
        self._parent = (
            transforms.moving_space(target or reference, transform) if to == "moving" else None
        )
        self._less = transform if to == "fixed" else None
        space = None if to == "fixed" else transforms.moving_space(reference, transform)
        self._grid: Grid = volumes.Placed.of(reference, space).grid()
        scan, found = findings.volumes_of(transform)[to == "fixed"], findings.load(transform)
        self._kind = kind
        self._request = {
            "motion": self._motion,
            "to": to,
            "grid": self._grid,
            "scan": None if volumes.problem_with(scan) else self._placed(scan).grid(),
            "may_fold": found is None or found.evidence.jacobian.folded_share > 0,
            "device": session.device_for(transform),
        }

    def steps(self) -> Steps[Any]:
        node = self._node
        if isinstance(node, slicer.vtkMRMLScalarVolumeNode) and node.GetImageData():
            return self._volume()
        if isinstance(node, slicer.vtkMRMLSegmentationNode):
            return self._segmentation()
        if (
            isinstance(node, slicer.vtkMRMLModelNode)
            and node.GetMesh()
            and node.GetMesh().GetPoints()
        ):
            return self._model()
        if isinstance(node, slicer.vtkMRMLMarkupsNode) and node.GetMarkupType() not in (
            "ROI",
            "Plane",
        ):
            return self._markups()
        raise InputError(
            _("Choose a volume, segmentation, model or point list that is not empty, to carry.")
        )

    def _carried(self, things: list[Any], kind: str = "image") -> Steps[list[Any]]:
        answer = yield Request("carry", self._request | {"things": things, "kind": kind})
        return list(answer["things"])

    def _read(self, layer: Any, labels: bool) -> Steps[Voxels]:
        return (yield from self._placed(self._node, layer).read(labels))

    def _placed(self, node: Any, layer: Any = None) -> volumes.Placed:
        return volumes.Placed.of(node, transforms.moving_space(node, self._less), layer)

    def _meshes(self, meshes: list[Any]) -> Steps[list[Any]]:
        space = transforms.moving_space(self._node, self._less)
        to_space = transforms.between(self._node.GetParentTransformNode(), space)
        points = map(points_of, meshes)
        carried = yield from self._carried(
            [transforms.map_points(to_space, local) * LPS_RAS_SIGNS for local in points]
        )
        return [
            moved(mesh, lambda _old, new=new_lps: new * LPS_RAS_SIGNS)  # type: ignore[misc]
            for mesh, new_lps in zip(meshes, carried, strict=True)
        ]

    def _volume(self) -> Steps[Any]:
        node, kind = self._node, self._kind
        if node.IsA("vtkMRMLLabelMapVolumeNode"):
            kind = "labels"
        elif kind == "auto" and node.GetAttribute(_DOSE):
            kind = "dose"
        elif kind == "auto":
            kind = kind_of(volumes.voxels_of(node.GetImageData())) or ""
        if not kind:
            raise InputError(
                _("This volume's whole numbers may be labels or measured values; choose its kind.")
            )
        (voxels,) = yield from self._carried(
            [(yield from self._read(None, kind == "labels"))], kind
        )
        copy = self._copy(deep=False)
        volumes.fill(copy, voxels)
        volumes.copy_units(self._node, copy)
        return copy

    def _model(self) -> Steps[Any]:
        (mesh,) = yield from self._meshes([self._node.GetMesh()])
        copy = self._copy()
        copy.SetAndObserveMesh(mesh)
        return copy

    def _markups(self) -> Steps[Any]:
        (points_lps,) = yield from self._carried(
            [landmarks.read(self._node, self._less).points_lps]
        )
        copy = self._copy()
        with slicer.util.NodeModify(copy):
            for row in np.flatnonzero(np.isfinite(points_lps[:, 0])).tolist():
                copy.SetNthControlPointPosition(row, *(points_lps[row] * LPS_RAS_SIGNS))
        return copy

    def _segmentation(self) -> Steps[Any]:
        work = slicer.vtkSegmentation()
        work.DeepCopy(self._node.GetSegmentation())
        shown_in_3d = work.ContainsRepresentation(regions.SURFACE)
        if work.GetSourceRepresentationName() == regions.LABELMAP:
            work.InvalidateNonSourceRepresentations()
            layers, sent = list(regions.layers_of(work)), []
            for layer in layers:
                sent.append((yield from self._read(layer, labels=True)))
            for layer, voxels in zip(
                layers, (yield from self._carried(sent, "labels")), strict=True
            ):
                layer.ShallowCopy(volumes.image_of(voxels.array, copy=True))
                layer.SetImageToWorldMatrix(volumes.ijk_to_ras(voxels.grid))
        else:
            # Planar contours would not stay planar.
            if not work.CreateRepresentation(regions.SURFACE):
                raise InputError(_("These contours give no surface; convert them to a labelmap."))
            work.SetSourceRepresentationName(regions.SURFACE)
            work.InvalidateNonSourceRepresentations()
            segments = map(work.GetSegment, work.GetSegmentIDs())
            found = [segment.GetRepresentation(regions.SURFACE) for segment in segments]
            meshes = [mesh for mesh in found if mesh.GetNumberOfPoints()]
            for mesh, carried in zip(meshes, (yield from self._meshes(meshes)), strict=True):
                mesh.DeepCopy(carried)
        work.SetConversionParameter(regions.GEOMETRY, regions.geometry_text(self._grid))
        copy = self._copy()
        copy.SetAndObserveSegmentation(work)
        copy.SetNodeReferenceID(
            copy.GetReferenceImageGeometryReferenceRole(), self._reference.GetID()
        )
        if shown_in_3d:
            copy.CreateClosedSurfaceRepresentation()
        return copy

    def _copy(self, deep: bool = True) -> Any:
        """Add a node like the source, beside it: SlicerRT keeps a dose's unit in the study."""
        scene, source = slicer.mrmlScene, self._node
        text = _("{name} on fixed") if self._to == "fixed" else _("{name} on moving")
        name = scene.GenerateUniqueName(text.format(name=source.GetName()))
        copy = scene.AddNewNodeByClass(source.GetClassName(), name)
        copy.CopyContent(source, deep)
        for key in _NOT_COPIED:
            copy.RemoveAttribute(key)
        copy.SetAndObserveTransformNodeID(self._parent.GetID() if self._parent else None)
        copy.CreateDefaultDisplayNodes()
        if look := source.GetDisplayNode():
            copy.GetDisplayNode().CopyContent(look)
            copy.GetDisplayNode().SetAndObserveColorNodeID(look.GetColorNodeID() or "")
        tree = scene.GetSubjectHierarchyNode()
        if item := tree.GetItemByDataNode(source):
            own = tree.CreateItem(tree.GetItemParent(item), copy)
            for key in tree.GetItemAttributeNames(item):
                if key not in _NOT_COPIED:
                    tree.SetItemAttribute(own, key, tree.GetItemAttribute(item, key))
        return copy
