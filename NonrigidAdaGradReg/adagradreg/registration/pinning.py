"""Guide landmarks and rigid structures, from the start to the finished spline."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from torch import Tensor

from adagradreg.core.geometry import Array, Box, fitted_motion, transformed
from adagradreg.core.guidance import Guidance
from adagradreg.core.progress import Monitor
from adagradreg.core.structures import Structure
from adagradreg.numerics import spline
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.pins import Pins, Projection
from adagradreg.registration.scan import Scan
from adagradreg.registration.unfolding import unfolded

# In voxels of the level. A guide is placed by eye, and a spline that met it exactly would be wrong.
_GUIDE_SLACK, _BODY_SLACK = 0.45, 0.02
_MOST_GUIDE_SLACK_MM = 0.85
_POINTS_PER_KNOT = 24
_MOST_POINTS = 60_000
_FEWEST_POINTS = 8
_SETTLING_ROUNDS, _SETTLING_STEPS, _BODY_STEPS = 7, 10, 25
_WIDENING = 1.3


def pins_of(guidance: Guidance, fixed: Scan, moving: Scan, knot_mm: float) -> Pins | None:
    guides = guidance.guides
    if guides is None and not guidance.rigid:
        return None
    sources, targets = (guides.fixed_lps, guides.moving_lps) if guides else np.empty((2, 0, 3))
    wanted = sum(s.volume_ml for s in guidance.rigid) * 1000 / knot_mm**3 * _POINTS_PER_KNOT
    per_ml = 1000 / knot_mm**3 * _POINTS_PER_KNOT * min(1, _MOST_POINTS / (wanted + 1))
    bodies = [
        part.points_lps(max(round(per_ml * part.volume_ml), 8 * _FEWEST_POINTS))
        for structure in guidance.rigid
        for part in connected_parts(structure)
    ]
    return Pins(
        transformed(np.linalg.inv(fixed.frame_to_lps), np.vstack([sources, *bodies])),
        transformed(np.linalg.inv(moving.frame_to_lps), targets),
        np.repeat(np.arange(len(bodies)), np.array([len(body) for body in bodies], int)),
    )


def connected_parts(structure: Structure) -> list[Structure]:
    """Return the bodies of a structure. A speck has no shape to keep."""
    numbered = ndimage.label(structure.voxels, np.ones((3, 3, 3)))[0]
    parts = [
        replace(structure, voxels=numbered[cut] == number, grid=structure.grid.part(cut))
        for number, cut in enumerate(ndimage.find_objects(numbered), 1)
    ]
    return [part for part in parts if np.count_nonzero(part.voxels) >= _FEWEST_POINTS] or [
        structure
    ]


def projection(
    pins: Pins, knots: Lattice, pose: Array, like: Tensor, voxel_mm: float, finest: bool = False
) -> Projection:
    guide_mm = min(_GUIDE_SLACK * voxel_mm, _MOST_GUIDE_SLACK_MM if finest else np.inf)
    counts = [len(pins.targets_mm), len(pins.bodies)]
    return Projection(
        pins, knots, pose, like, np.repeat([guide_mm, _BODY_SLACK * voxel_mm], counts)
    )


def settled(
    coefficients: Tensor, knots: Lattice, pose: Array, pins: Pins, voxel_mm: float, monitor: Monitor
) -> Tensor:
    """Meet the pins as closely as a spline without folds can."""
    project = projection(pins, knots, pose, coefficients, voxel_mm, finest=True)
    for number in range(_SETTLING_ROUNDS):
        if number > 0 and len(pins.targets_mm) > 0:
            # A pull that folds the space around it must be spread more widely.
            wide = spline.knots_over(knots.box, knots.spacing_mm * _WIDENING**number)
            change = coefficients.new_zeros(3, *wide.shape)
            widely = projection(pins.guides(), wide, pose, change, voxel_mm, finest=True)
            widely.hold(coefficients, knots, change)
            widely.settle(change, _SETTLING_STEPS)
            coefficients += spline.refitted(change, wide, knots)
        project.settle(coefficients, _BODY_STEPS if len(pins.bodies) else _SETTLING_STEPS)
        coefficients = unfolded(spline.rimmed(coefficients), knots, monitor)
        if project.misses(coefficients).abs().max() < _BODY_SLACK * voxel_mm:
            break
    return coefficients


def guide_misses_mm(pins: Pins, pose: Array) -> Array:
    mapped = transformed(pose, pins.guides().points_mm)
    return np.asarray(np.linalg.norm(mapped - pins.targets_mm, axis=1))


def guided_pose(pose: Array, pins: Pins, box: Box, kind: str, voxel_mm: float) -> Array:
    """Return the images' own pose, unless another meets the guides clearly better."""
    if len(pins.targets_mm) == 0:
        return pose
    other = steered(pose, pins, box, kind)
    gain_mm = guide_misses_mm(pins, pose).mean() - guide_misses_mm(pins, other).mean()
    return other if gain_mm > _GUIDE_SLACK * voxel_mm else pose


def steered(pose: Array, pins: Pins, box: Box, kind: str) -> Array:
    """Return the pose that fits the guides best. What they leave open stays as it is."""
    count, corners = len(pins.targets_mm), box.corners()
    mapped = transformed(pose, np.vstack([pins.points_mm[:count], corners]))
    shift = (pins.targets_mm - mapped[:count]).mean(axis=0)
    targets = np.vstack([pins.targets_mm, mapped[count:] + shift])
    weights = np.repeat([1, 1e-4], [count, len(corners)])
    return np.asarray(fitted_motion(mapped, targets, kind, weights) @ pose)
