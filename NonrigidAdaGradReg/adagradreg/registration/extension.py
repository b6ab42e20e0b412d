"""Extending a spline from the registered region to all of space."""

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.errors import RegistrationError
from adagradreg.core.geometry import Box
from adagradreg.core.transforms import ZERO_RINGS
from adagradreg.numerics import separable
from adagradreg.numerics.lattice import Lattice

_TAPER_SLOPE = 0.4


def extended(coefficients: Tensor, knots: Lattice, image: Box) -> tuple[Tensor, Lattice]:
    """Continue the outer knots over the whole image, then taper them to rings of zeros.

    ITK drops a spline to zero at its border and Slicer fades it out: with those rings they agree.
    """
    if not float(coefficients.abs().max()) < image.extent_mm.max():
        raise RegistrationError(
            "The descent diverged, and moved points by more than the image's size; "
            "lower delta or the steps, or raise the stiffness."
        )
    matrices, added_before = [], []
    for axis, (count, first_mm, spacing_mm) in enumerate(
        zip(knots.shape, knots.first_mm, knots.spacing_mm, strict=True)
    ):
        # The last knots that still shape the image, as indices.
        low = min(0, int(np.floor((image.low_mm[axis] - first_mm) / spacing_mm)) - 1)
        high = max(count - 1, int(np.ceil((image.high_mm[axis] - first_mm) / spacing_mm)) + 1)
        motion_mm = [
            coefficients.select(axis + 1, end).square().sum(0).max().sqrt() for end in (0, -1)
        ]
        before, after = (int(float(m) / (_TAPER_SLOPE * spacing_mm)) + 1 for m in motion_mm)
        index = torch.arange(low - before - ZERO_RINGS + 1, high + after + ZERO_RINGS)
        taper = torch.minimum(1 + (index - low) / before, 1 + (high - index) / after).clamp(0, 1)
        matrices.append(
            (torch.eye(count)[index.clamp(0, count - 1)] * taper[:, None]).to(coefficients)
        )
        added_before.append(-int(index[0]))
    grown = separable.apply(coefficients, matrices)
    first = knots.first_mm - knots.spacing_mm * added_before
    return grown, Lattice(first, knots.spacing_mm, tuple(grown.shape[1:]))
