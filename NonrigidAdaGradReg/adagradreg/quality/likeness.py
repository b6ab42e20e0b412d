"""Whether two poorly matching images show the same anatomy at all."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from adagradreg.core.geometry import Array, affine
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.metrics.mind import describe
from adagradreg.numerics.volume import MIN_COVERAGE, Volume
from adagradreg.registration.start import find_start


def descriptor_correlation(pair: Tensor, weight: Tensor, lattice: Lattice) -> float:
    coverage = (weight > 0.5).to(weight).clamp_(min=MIN_COVERAGE)
    share = weight / weight.sum().clamp(min=1e-6)
    described = (describe(Volume(values[None], coverage, lattice)).values for values in pair)
    a, b = (v - (v * share).sum(dim=(1, 2, 3), keepdim=True) for v in described)
    cross, own, other = ((product * share).sum() for product in (a * b, a * a, b * b))
    return float(cross / (own * other).sqrt().clamp(min=1e-12))


def mirror_gain(fixed: Volume, moving: Volume, pose: Array, score: float | None) -> float:
    """Return the best rigid match with left and right swapped, over the best without.

    A spline can make a left lung resemble a right one, about as much as a noisy cone-beam scan
    resembles its own planning CT. Only the mirror tells the two apart.
    """
    coverage = None if moving.coverage is None else moving.coverage.flip(3)
    mirrored = replace(moving, values=moving.values.flip(3), coverage=coverage)
    centring = affine(np.eye(3), moving.lattice.box.centre_mm - fixed.lattice.box.centre_mm)
    if score is None:
        score = find_start(fixed, moving, pose, allow_affine=False).score
    return find_start(fixed, mirrored, centring, allow_affine=False).score / max(score, 1e-3)
