"""Dropping a deformation that the images do not bear out, as between two scans of a rigid object.

Interpolation alone draws a spline up to half a voxel away from the true, rigid motion, so the
spline cannot be the witness. Instead the rigidly aligned images are compared: a real deformation,
however small, leaves a difference that follows their gradient, as noise and blur do not.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adagradreg.core.geometry import Array, fitted_motion, transformed
from adagradreg.numerics.device import as_array
from adagradreg.numerics.volume import Volume
from adagradreg.registration.schedule import Level
from adagradreg.registration.stages import Alignment, Stages

_SAMPLES = 20_000
_STEEPEST_THAT_COUNTS = 0.05
# Past this mean, in base voxels, the deformation is real.
_MOST_NOISE_VOXELS = 0.4
_SAME_VOXELS = 0.02
_RIM_VOXELS, _BLOCK_VOXELS = 3, 3
# Interpolation itself shifts fine detail by less than these, in base voxels and as a strain.
_LEAST_SHIFT_VOXELS, _LEAST_STRAIN = 0.04, 3e-4
# The share of a window's difference that a shift must explain. Noise gives 0.03, and rarely 0.3.
_LEAST_EXPLAINED = 0.4
_STANDARD_ERRORS = 8
_FLAT_SLOPE = 2e-3


def without_noise(
    stages: Stages, alignment: Alignment, level: Level
) -> tuple[Alignment, float | None]:
    """Return the nearest rigid motion and the mean size of what it drops, or the alignment."""
    fixed, base_mm = stages.fixed.at(level.voxel_mm), stages.fixed.base_mm
    field = alignment.field(fixed.lattice)
    if field is None or alignment.coefficients is None or fixed.is_flat:
        return alignment, None
    picked = slice(None, None, max(1, field[0].numel() // _SAMPLES) | 1)
    slopes = torch.stack(torch.gradient(fixed.values[0])).flatten(1)[:, picked].norm(dim=0)
    weights = as_array(slopes.clamp(max=_STEEPEST_THAT_COUNTS) * fixed.weight().flatten()[picked])
    points = as_array(fixed.lattice.points(field)[:, picked].double()).T
    mapped = transformed(alignment.pose, points + as_array(field.flatten(1)[:, picked]).T)
    weights = weights * stages.moving.finest.lattice.box.holds(mapped) + 1e-12
    pose = fitted_motion(points, mapped, "rigid", weights)
    rest_mm = float(
        np.average(np.linalg.norm(transformed(pose, points) - mapped, axis=1), weights=weights)
    )
    if rest_mm > _MOST_NOISE_VOXELS * base_mm:
        return alignment, None
    if np.abs(transformed(pose - alignment.pose, points)).max() < _SAME_VOXELS * level.voxel_mm:
        pose = alignment.pose
    moving = stages.moving.finest.resampled(stages.fixed.finest.lattice, pose).shrunk(
        level.voxel_mm
    )
    if _shows_deformation(fixed, moving, base_mm):
        return alignment, None
    return Alignment(pose, alignment.knots, torch.zeros_like(alignment.coefficients)), rest_mm


def _shows_deformation(fixed: Volume, moving: Volume, base_mm: float) -> bool:
    """Regress the difference on the gradient, over the whole overlap and in each small window."""
    # A resampled image ends in a false edge.
    unseen = functional.pad(1 - fixed.weight() * moving.weight(), [_RIM_VOXELS] * 6, value=1)
    inner = (functional.max_pool3d(unseen, 2 * _RIM_VOXELS + 1, 1) < 0.5).to(unseen)
    if min(fixed.lattice.shape) < 2 * _BLOCK_VOXELS or not inner.any():
        return True
    mean, spacing_mm = (fixed.values + moving.values) / 2, fixed.lattice.spacing_mm.tolist()
    gradient = torch.cat(torch.gradient(mean, spacing=spacing_mm, dim=(1, 2, 3))) * inner
    # Brightness, contrast and sharpness may differ without any motion.
    bends = [mean.roll(1, axis) + mean.roll(-1, axis) - 2 * mean for axis in (1, 2, 3)]
    nuisance = torch.cat([torch.ones_like(mean), mean, *bends]) * inner
    difference = (fixed.values - moving.values) * inner

    offsets_mm = (
        fixed.lattice.points(mean) - mean.new_tensor(fixed.lattice.box.centre_mm.tolist())[:, None]
    )
    linear = (gradient.flatten(1)[:, None] * offsets_mm).flatten(0, 1)
    terms = torch.cat([linear, *(part.flatten(1) for part in (gradient, nuisance, difference))])
    sums = as_array(terms.double() @ terms.double().T)
    inverse = np.linalg.pinv(sums[:-1, :-1], hermitian=True)
    fit = inverse @ sums[:-1, -1]
    variance = max(sums[-1, -1] - fit @ sums[:-1, -1], 0) / float(inner.sum())
    strain, errors = fit[:9].reshape(3, 3), np.sqrt(variance * inverse.diagonal()[:9]).reshape(3, 3)
    if (np.abs(strain + strain.T) / 2 > np.maximum(_LEAST_STRAIN, _STANDARD_ERRORS * errors)).any():
        return True

    # What is left of the rigid motion is no deformation.
    difference -= (terms.new_tensor(fit[:12].tolist()) @ terms[:12]).view(difference.shape)
    explained, squared_shifts = _local_shifts(torch.cat([nuisance, gradient, difference]), base_mm)
    return bool(((explained > _LEAST_EXPLAINED) & (squared_shifts > _LEAST_SHIFT_VOXELS**2)).any())


def _local_shifts(terms: Tensor, base_mm: float) -> tuple[Array, Array]:
    """Return the share of the difference that a shift explains in each window, and its square.

    The terms are nuisances, then the gradient, then the difference. A window is 2 x 2 x 2 blocks.
    """
    for axis in (1, 2, 3):
        terms = terms.unfold(axis, _BLOCK_VOXELS, _BLOCK_VOXELS)
    blocks = terms.flatten(4).permute(1, 2, 3, 0, 4).double()
    sums = as_array(blocks @ blocks.transpose(3, 4))
    for axis in range(3):
        sums = np.delete(sums, 0, axis) + np.delete(sums, -1, axis)
    full = (2 * _BLOCK_VOXELS) ** 3
    sums = sums[sums[..., 0, 0] > full / 2]
    floor = full * (_FLAT_SLOPE / base_mm) ** 2
    # Each pivot of a Cholesky factor takes out what the terms before it explain.
    factor = np.linalg.cholesky(sums + np.diag([1e-6] * 5 + [floor] * 3 + [1e-9]))
    by_shift = np.square(factor[:, -1, -4:-1]).sum(axis=1)
    slopes = np.einsum("naa->n", sums[:, -4:-1, -4:-1]) + 3 * floor
    return by_shift / (by_shift + factor[:, -1, -1] ** 2), by_shift / slopes / base_mm**2
