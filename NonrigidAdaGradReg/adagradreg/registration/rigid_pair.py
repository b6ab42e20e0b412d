"""Dropping a deformation that the images do not bear out, as between two scans of a rigid object.

Interpolation alone draws a spline up to half a voxel away from the true, rigid motion, so the
spline cannot be the witness. Instead the rigidly aligned images are compared: a real deformation,
however small, leaves a difference that follows their gradient, as noise and blur do not.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adagradreg.core.geometry import Array, affine, fitted_motion, transformed
from adagradreg.numerics import separable
from adagradreg.numerics.device import as_array
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.volume import Volume
from adagradreg.registration.schedule import Level
from adagradreg.registration.stages import Alignment, Stages

_SAMPLES = 20_000
_STEEPEST_THAT_COUNTS = 0.05
# Past this mean, in base voxels, the deformation is real.
_MOST_NOISE_VOXELS = 0.4
_SAME_VOXELS, _STILL_VOXELS = 0.02, 0.002
_RIM_VOXELS, _BLOCK_VOXELS, _SIGMA_VOXELS = 3, 3, 1
# Interpolation alone shifts a lung's detail by up to 0.03 base voxels, and strains it by 0.00003.
_LEAST_SHIFT_VOXELS, _LEAST_STRAIN = 0.03, 1e-4
# Where the images are equally sharp, a shift explains much of all that differs, and less is real.
_LEAST_PURE_SHIFT_VOXELS, _LEAST_PURE_SHARE = 0.005, 0.33
_LEAST_EXPLAINED, _STANDARD_ERRORS = 0.6, 8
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
    rests_mm = np.linalg.norm(transformed(pose, points) - mapped, axis=1)
    rest_mm = float(np.average(rests_mm, weights=weights))
    if rest_mm > _MOST_NOISE_VOXELS * base_mm:
        return alignment, None
    if np.abs(transformed(pose - alignment.pose, points)).max() < _SAME_VOXELS * level.voxel_mm:
        pose = alignment.pose
    for is_refined in (False, True):
        moving = stages.moving.finest.resampled(stages.fixed.finest.lattice, pose)
        terms = _terms(fixed, moving.shrunk(level.voxel_mm))
        if terms is None:
            return alignment, None
        step, is_strained = _take_out_linear_motion(terms, fixed.lattice)
        step = fitted_motion(points, transformed(step, points), "rigid", weights)
        if is_refined or np.abs(transformed(step, points) - points).max() < _STILL_VOXELS * base_mm:
            break
        pose = pose @ step
    if terms is None or is_strained or _shows_local_shift(terms, base_mm):
        return alignment, None
    return Alignment(pose, alignment.knots, torch.zeros_like(alignment.coefficients)), rest_mm


def _terms(fixed: Volume, moving: Volume) -> Tensor | None:
    """Return five nuisance terms, the gradient and the difference; None if too little is shared."""
    # A resampled image ends in a false edge.
    inner = functional.pad(fixed.weight() * moving.weight() > 0.5, [_RIM_VOXELS] * 6)
    for axis in (1, 2, 3):
        inner = inner.unfold(axis, 2 * _RIM_VOXELS + 1, 1).all(dim=-1)
    if not inner.any():
        return None
    smooth = separable.smoothing(fixed.values, _SIGMA_VOXELS)
    own, other = smooth(torch.cat([fixed.values, moving.values])).split(1)
    mean, spacing_mm = (own + other) / 2, fixed.lattice.spacing_mm.tolist()
    gradient = torch.gradient(mean, spacing=spacing_mm, dim=(1, 2, 3))
    # Brightness, contrast and sharpness may differ without any motion.
    bends = [mean.roll(1, axis) + mean.roll(-1, axis) - 2 * mean for axis in (1, 2, 3)]
    return torch.cat([torch.ones_like(mean), mean, *bends, *gradient, own - other]).mul_(inner)


def _take_out_linear_motion(terms: Tensor, lattice: Lattice) -> tuple[Array, bool]:
    """Regress the difference on an affine motion, which it then loses. Return that motion, and
    whether it has a clear strain."""
    centring, rows = affine(np.eye(3), -lattice.box.centre_mm), terms.flatten(1)
    linear = (rows[-4:-1, None] * lattice.points(terms, centring)).flatten(0, 1)
    design = torch.cat([linear, rows]).double()
    sums = as_array(design @ design.T)
    inverse = np.linalg.pinv(sums[:-1, :-1], hermitian=True)
    fit = inverse @ sums[:-1, -1]
    variance = max(sums[-1, -1] - fit @ sums[:-1, -1], 0) / sums[9, 9]
    slope, errors = (v[:9].reshape(3, 3) for v in (fit, np.sqrt(variance * inverse.diagonal())))
    is_clear = np.abs(slope + slope.T) / 2 > np.maximum(_LEAST_STRAIN, _STANDARD_ERRORS * errors)
    rows[-1] -= rows.new_tensor(fit[:9].tolist()) @ linear
    rows[-1] -= rows.new_tensor(fit[-3:].tolist()) @ rows[-4:-1]
    motion = affine(np.eye(3) + slope, fit[-3:] - slope @ lattice.box.centre_mm)
    return motion, bool(is_clear.any())


def _shows_local_shift(terms: Tensor, base_mm: float) -> bool:
    """Tell whether a shift explains most of the difference in any window of 2 x 2 x 2 blocks.

    A slab that is too thin for one cannot rule that out.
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
    voxels = np.sqrt(by_shift / slopes) / base_mm
    rest, whole = (np.square(factor[:, -1, first:]).sum(axis=1) for first in (-4, 2))
    is_clear = (by_shift > _LEAST_EXPLAINED * rest) & (voxels > _LEAST_SHIFT_VOXELS)
    is_pure = (by_shift > _LEAST_PURE_SHARE * whole) & (voxels > _LEAST_PURE_SHIFT_VOXELS)
    return bool((is_clear | is_pure).any()) or not len(sums)
