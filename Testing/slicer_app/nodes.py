"""Between SimpleITK and nodes, through Slicer's own file readers and writers."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer

SIGNS = np.array([-1, -1, 1])


def _file(name):
    return str(Path(slicer.app.temporaryPath) / name)


def add_volume(image, name):
    sitk.WriteImage(image, _file("volume.nrrd"))
    return slicer.modules.volumes.logic().AddArchetypeVolume(_file("volume.nrrd"), name, 0)


def image_of(volume):
    storage = slicer.vtkMRMLVolumeArchetypeStorageNode()
    storage.SetFileName(_file("saved.nrrd"))
    storage.SetUseCompression(False)
    assert storage.WriteData(volume)
    return sitk.ReadImage(_file("saved.nrrd"))


def add_transform(transform):
    sitk.WriteTransform(transform, _file("transform.h5"))
    return slicer.modules.transforms.logic().AddTransform(_file("transform.h5"), slicer.mrmlScene)


def add_points(points_lps, name):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
    node.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(node):
        for point in points_lps * SIGNS:
            node.AddControlPoint(point.tolist())
    return node


def add_case(case):
    volumes = add_volume(case.fixed, "Fixed CT"), add_volume(case.moving, "Moving CT")
    return *volumes, add_points(case.fixed_lps, "Fixed"), add_points(case.moving_lps, "Moving")


def choose(ui, nodes):
    """Pick the inputs in the panel's selectors."""
    names = ("fixedVolume", "movingVolume", "fixedLandmarks", "movingLandmarks")
    for name, node in zip(names, nodes, strict=False):
        getattr(ui, f"{name}Selector").setCurrentNodeID(node.GetID())


def count(kind):
    """Count the scene's nodes of a class, less those that the slice views keep for themselves."""
    found = slicer.util.getNodesByClass(f"vtkMRML{kind}Node")
    return sum(node.GetSaveWithScene() for node in found)


def mapped_lps(transform, points_lps):
    return np.array([transform.TransformPoint(p) for p in (points_lps * SIGNS).tolist()]) * SIGNS


def add_labels(image, name):
    sitk.WriteImage(image, _file("labels.nrrd"))
    return slicer.modules.volumes.logic().AddArchetypeVolume(_file("labels.nrrd"), name, 1)


def add_segmentation(masks):
    """Each mask is a SimpleITK image, by its segment's name. They may overlap."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Contours")
    node.CreateDefaultDisplayNodes()
    for number, (name, mask) in enumerate(masks.items()):
        labels = add_labels(mask, name)
        image = slicer.vtkSlicerSegmentationsModuleLogic.CreateOrientedImageDataFromVolumeNode(
            labels
        )
        key = node.AddSegmentFromBinaryLabelmapRepresentation(image, name, [0.2, 0.25 * number, 1])
        node.GetSegmentation().GetSegment(key).SetTag("TerminologyEntry", f"term {number}")
        slicer.mrmlScene.RemoveNode(labels)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    return node


def save(node, path):
    storage = node.CreateDefaultStorageNode()
    storage.SetScene(slicer.mrmlScene)
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    return path


def load(class_name, path):
    node = slicer.mrmlScene.AddNewNodeByClass(class_name)
    node.AddDefaultStorageNode(str(path))
    node.GetStorageNode().SetFileName(str(path))
    assert node.GetStorageNode().ReadData(node)
    return node
