"""The inverse of a transform, as one that SimpleITK and Slicer can evaluate.

Where tissue is squeezed, the inverse is too sharp for any one spline of a sensible size. So it is a
chain: smooth splines that spread such places out, then finer ones wherever an error is left.
"""

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.geometry import Array, Box, Grid
from adagradreg.core.parcels import Spline
from adagradreg.core.transforms import ZERO_RINGS
from adagradreg.numerics import spline
from adagradreg.numerics.deformation import Deformation, sources_of, squared_lengths, through
from adagradreg.numerics.device import as_array, as_tensor, on_device
from adagradreg.numerics.lattice import Lattice
from adagradreg.registration.mapping import Mapping, not_inverted

# The goal is lower, to allow for what lies between the points looked at.
PROMISED_MM, _GOAL_MM = 0.2, 0.14
_GOAL_KNOTS = 0.04
_SMOOTH_STAGES = 2
# For each further stage: its knots, and the points looked at, per original knot interval.
_REFINEMENTS = ((3, 3), (6, 6), (12, 10))
_CELLS_AT_ONCE = 2000


@on_device
def invert(
    device: torch.device, transform: sitk.Transform, fixed: Grid, moving: Grid
) -> sitk.Transform:
    mapping = Mapping(transform, torch.empty(0, device=device))
    undo_linear = transforms.compose(np.linalg.inv(mapping.linear_lps), None)
    if mapping.deformation is None:
        return undo_linear
    chain, knots = [mapping.deformation], mapping.deformation.knots
    goal_mm = min(_GOAL_MM, _GOAL_KNOTS * float(knots.spacing_mm.min()))
    for _ in range(_SMOOTH_STAGES):
        halves = Lattice.filling(knots.box, knots.spacing_mm / 2)
        # Taken as coefficients, samples give a spline that is too smooth but never rings.
        chain.append(Deformation(spline.rimmed(_remainder(chain, halves, goal_mm)), halves))

    suspects = _overlap(mapping, knots, fixed, moving)
    for division, samples in _REFINEMENTS:
        errors_mm = _errors_mm(chain, knots, suspects, samples)
        suspects = errors_mm > goal_mm / 2
        for box in _boxes(knots, errors_mm > goal_mm):
            spacing_mm = knots.spacing_mm / division
            patch = Lattice.filling(box.grown((ZERO_RINGS + 1) * spacing_mm), spacing_mm)
            remainder = spline.interpolating(_remainder(chain, patch, goal_mm))
            chain.append(Deformation(spline.rimmed(remainder), patch))
    if (
        suspects.any()
        and (miss_mm := _errors_mm(chain, knots, suspects, samples).max()) > PROMISED_MM
    ):
        raise not_inverted(float(miss_mm))
    # ITK applies the last transform of a composite first.
    stages = [_in_lps(stage, mapping.frame_to_lps) for stage in reversed(chain[1:])]
    return sitk.CompositeTransform([*stages, undo_linear])


def _remainder(chain: list[Deformation], lattice: Lattice, goal_mm: float) -> Tensor:
    """Return the displacement that would undo the chain, at the points of a lattice."""
    points = lattice.points(chain[0].coefficients)
    # A patch does not act outside itself, so those that are far away need no evaluation.
    near = [
        stage
        for stage in chain
        if ((stage.knots.box.grown(stage.knots.spacing_mm) & lattice.box).extent_mm > 0).all()
    ]
    return (sources_of(near, points, points, goal_mm / 8)[0] - points).view(3, *lattice.shape)


def _overlap(mapping: Mapping, knots: Lattice, fixed: Grid, moving: Grid) -> Array:
    """Mark the knots whose surroundings both images may show."""
    points_lps = as_array(knots.points(mapping.like, mapping.frame_to_lps)).T
    margin_mm = float(knots.spacing_mm.max())
    shown = fixed.contains(points_lps, margin_mm) & moving.contains(
        mapping.forward(points_lps), 2 * margin_mm
    )
    return shown.reshape(knots.shape)


def _errors_mm(chain: list[Deformation], knots: Lattice, suspects: Array, samples: int) -> Array:
    """Return the largest round trip around each suspect knot, from the fixed or the moving side."""
    forward, like = chain[0], chain[0].coefficients
    around = Lattice.centred(np.zeros(3), knots.spacing_mm / samples, np.full(3, samples))
    centres = knots.points(like)[:, as_tensor(np.flatnonzero(suspects)).to(like.device)]
    largest = []
    for part in centres.split(_CELLS_AT_ONCE, dim=1):
        points = (part[:, :, None] + around.points(like)[:, None]).flatten(1)
        there = forward(points)
        back = through(chain[1:], there)
        squares = squared_lengths(back - points).maximum(squared_lengths(forward(back) - there))
        largest.append(squares.view(-1, samples**3).amax(dim=1))
    errors_mm = np.zeros(knots.shape)
    errors_mm[suspects] = as_array(torch.cat(largest).sqrt())
    return errors_mm


def _boxes(knots: Lattice, marked: Array) -> list[Box]:
    """Return few boxes that hold the marked knots' surroundings."""
    whole = [knots.part(cut).box for cut in ndimage.find_objects(marked.astype(np.uint8))]
    groups = ndimage.label(ndimage.maximum_filter(marked, 2), np.ones((3, 3, 3)))[0] * marked
    parts = [knots.part(cut).box for cut in ndimage.find_objects(groups)]
    share = sum(box.side_mm**3 for box in parts) / sum((box.side_mm**3 for box in whole), 1e-9)
    return whole if share > 0.25 else parts


def _in_lps(stage: Deformation, frame_to_lps: Array) -> sitk.Transform:
    vectors = np.tensordot(frame_to_lps[:3, :3], as_array(stage.coefficients), 1)
    return transforms.bspline(Spline(stage.knots.as_grid(frame_to_lps), vectors))
