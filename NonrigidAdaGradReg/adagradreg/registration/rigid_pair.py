"""Dropping a deformation that explains nothing, as between two scans of one rigid object.

Noise and interpolation alone draw a spline up to a voxel away from the true, rigid motion.
"""

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import fitted_motion, transformed
from adagradreg.numerics import separable
from adagradreg.numerics.device import as_array
from adagradreg.registration.schedule import Level
from adagradreg.registration.stages import Alignment, Stages

_SAMPLES = 20_000
_STEEPEST_THAT_COUNTS = 0.05
# Past this mean, in base voxels, the deformation is real.
_MOST_NOISE_VOXELS = 0.4
# As shares of the local mismatch. The more a spline wanders, the more it gains by chance.
_LEAST_GAIN, _GAIN_PER_NOISE_VOXEL = 0.02, 0.5
_RIM_WINDOWS = 2
_SAME_VOXELS = 0.02


def without_noise(stages: Stages, alignment: Alignment, level: Level) -> Alignment:
    """Return the nearest rigid motion, if the spline matches clearly better nowhere."""
    fixed = stages.fixed.at(level.voxel_mm)
    field = alignment.field(fixed.lattice)
    if field is None or alignment.coefficients is None:
        return alignment
    picked = slice(None, None, max(1, field[0].numel() // _SAMPLES) | 1)
    slopes = torch.stack(torch.gradient(fixed.values[0])).flatten(1)[:, picked].norm(dim=0)
    weights = as_array(slopes.clamp(max=_STEEPEST_THAT_COUNTS) * fixed.weight().flatten()[picked])
    points = as_array(fixed.lattice.points(field)[:, picked].double()).T
    mapped = transformed(alignment.pose, points + as_array(field.flatten(1)[:, picked]).T)
    weights = weights * stages.moving.finest.lattice.box.holds(mapped) + 1e-12
    pose = fitted_motion(points, mapped, "rigid", weights)
    rest_mm = np.linalg.norm(transformed(pose, points) - mapped, axis=1)
    rest_voxels = float(np.average(rest_mm, weights=weights)) / stages.fixed.base_mm
    if rest_voxels > _MOST_NOISE_VOXELS:
        return alignment
    if np.abs(transformed(pose - alignment.pose, points)).max() < _SAME_VOXELS * level.voxel_mm:
        pose = alignment.pose
    rigid = Alignment(pose, alignment.knots, torch.zeros_like(alignment.coefficients))
    (curved, own), (straight, other) = (_correlations(stages, a, level) for a in (alignment, rigid))
    # A resampled image ends in a false edge, which any spline chases.
    unseen = torch.nn.functional.pad(1 - own.minimum(other), [_RIM_WINDOWS] * 6, value=1)
    inner = torch.nn.functional.max_pool3d(unseen, 2 * _RIM_WINDOWS + 1, 1) < 0.5
    gains = separable.smoothing(curved, 1)((curved - straight) / (1.01 - straight) * inner)
    by_chance = _LEAST_GAIN + _GAIN_PER_NOISE_VOXEL * rest_voxels
    return rigid if inner.any() and gains.max() < by_chance else alignment


def _correlations(stages: Stages, alignment: Alignment, level: Level) -> tuple[Tensor, Tensor]:
    objective, model = stages.linear_objective(alignment, "rigid", level, "lcc")
    metric, sums = objective.correlation(model.at_rest())
    return metric.windows(sums)
