"""Between the engine's transform and transform nodes."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from adagradreg.core.geometry import LPS_RAS_SIGNS, Array, Grid, affine
from adagradreg.core.messages import Message

FLIP = affine(np.diag(LPS_RAS_SIGNS), np.zeros(3))
"""From LPS to RAS, and back."""


def make_transform(answer: Message) -> Any:
    """Return the node that Slicer would make of the engine's `transform.h5`, outside the scene."""
    linear = vtk.vtkTransform()
    linear.SetMatrix((FLIP @ answer.arrays["linear_lps"] @ FLIP).ravel().tolist())
    if "knots" not in answer.values:
        node, whole = slicer.vtkMRMLLinearTransformNode(), linear
    else:
        node, whole = slicer.vtkMRMLTransformNode(), vtk.vtkGeneralTransform()
        whole.PostMultiply()
        whole.Concatenate(
            _spline(Grid(**answer.values["knots"]), answer.arrays["coefficients_lps"])
        )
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


def between(source: Any, target: Any) -> Any:
    """Return the map between the spaces under two transform nodes; None is the world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def map_points(transform: Any, points_ras: Array) -> Array:
    return np.array([transform.TransformPoint(p) for p in points_ras.tolist()]).reshape(-1, 3)


def is_under(node: Any, transform: Any) -> bool:
    parent = node.GetParentTransformNode()
    return parent is not None and (parent is transform or is_under(parent, transform))
