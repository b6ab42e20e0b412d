"""Mutual information, from a joint histogram with cubic B-spline Parzen windows.

Values are first shared between the two nearest of many narrow bins, and the window is applied
to the histogram. That costs two additions a voxel, where the window itself would cost sixteen.
"""

import torch
from torch import Tensor

from adagradreg.numerics import spline
from adagradreg.numerics.metrics.base import Metric

BINS, NARROW_BINS = 32, 128
_TINY = 1e-12


class MutualInformation(Metric):
    """Minus H(F) + H(M) - H(F, M)."""

    regularizer_weight = 0.22
    is_pointwise = True

    def __init__(self, fixed: Tensor) -> None:
        super().__init__(fixed)
        self._rows = (
            (fixed.clamp(0, 1) * (NARROW_BINS - 1)).round_().long().mul_(NARROW_BINS).flatten()
        )
        centres = torch.linspace(1, BINS - 2, NARROW_BINS, dtype=fixed.dtype, device=fixed.device)
        self._window = spline.basis(centres, BINS)

    def _score(
        self, marginals: Tensor, joint: Tensor
    ) -> tuple[Tensor, Tensor | float, Tensor | float]:
        """Return the score from the entropies, and its derivative by each of the two."""
        return marginals - joint, 1, -1

    def __call__(self, warped: Tensor) -> tuple[Tensor, Tensor]:
        position = warped.flatten().clamp(0, 1).mul_(NARROW_BINS - 1)
        lower = position.long().clamp_(0, NARROW_BINS - 2)
        # In fixed point: sums of integers do not depend on their order, which varies on a GPU.
        mass = self.weight.flatten() * 2.0 ** (62 - len(position).bit_length())
        upper_mass = position.sub_(lower).mul_(mass).long()
        cells = lower.add_(self._rows)
        counts = cells.new_zeros(2, NARROW_BINS**2)
        counts[0].scatter_add_(0, cells, mass.long())
        counts[1].scatter_add_(0, cells, upper_mass)
        narrow = (
            (counts[0] - counts[1] + counts[1].roll(1)).to(warped).view(NARROW_BINS, NARROW_BINS)
        )
        joint = self._window.T @ narrow @ self._window / narrow.sum().clamp(min=1)

        parts = joint.sum(dim=1, keepdim=True), joint.sum(dim=0, keepdim=True), joint
        logs = [(part + _TINY).log() for part in parts]
        of_fixed, of_moving, of_both = (
            -(part * log).sum() for part, log in zip(parts, logs, strict=True)
        )
        score, by_marginals, by_joint = self._score(of_fixed + of_moving, of_both)
        # The fixed marginal and the total do not change, so their terms drop out.
        d_moving, d_both = (logs[n] - _TINY / (parts[n] + _TINY) for n in (1, 2))
        d_narrow = self._window @ (by_marginals * d_moving + by_joint * d_both) @ self._window.T
        slopes = (d_narrow.roll(-1, 1) - d_narrow).flatten() * (NARROW_BINS - 1)
        return -score, slopes.index_select(0, cells).view_as(warped).mul_(self.share)


class NormalisedMutualInformation(MutualInformation):
    """Minus (H(F) + H(M)) / H(F, M)."""

    regularizer_weight = 0.07

    def _score(
        self, marginals: Tensor, joint: Tensor
    ) -> tuple[Tensor, Tensor | float, Tensor | float]:
        joint = joint.clamp(min=_TINY)
        return marginals / joint, 1 / joint, -marginals / joint**2
