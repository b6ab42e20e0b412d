"""Fitting several rigid or affine poses at once to sparse descriptors, by Gauss-Newton."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics import linear
from adagradreg.numerics.device import as_array, as_tensor
from adagradreg.numerics.sampler import make_sampler
from adagradreg.numerics.volume import Volume, trust

_MIN_STRUCTURE = 0.01
# Residuals that no pose explains inflate the curvature, so plain steps fall short.
_OVERSHOOT = 1.5
_SETTLED_VOXELS = 0.01


@dataclass(frozen=True)
class Match:
    pose: Array
    """From the fixed frame to the moving frame."""
    correlation: float
    overlap: float

    @property
    def score(self) -> float:
        """A small overlap can match by chance; past half, more overlap proves nothing."""
        return float(self.correlation * np.sqrt(min(2 * self.overlap, 1)))


class Matcher:
    """Holds the descriptors of some well-structured fixed voxels."""

    def __init__(self, fixed: Volume, count: int) -> None:
        self._lattice, self._is_flat = fixed.lattice, fixed.is_flat
        strength = (fixed.values.square().sum(dim=0) * fixed.weight()[0]).flatten()
        usable = np.flatnonzero(as_array(strength) >= min(_MIN_STRUCTURE, float(strength.max())))
        chosen = np.sort(np.random.default_rng(0).permutation(usable)[:count])
        index = np.stack(np.unravel_index(chosen, fixed.lattice.shape))
        points_mm = fixed.lattice.first_mm[:, None] + fixed.lattice.spacing_mm[:, None] * index
        self._points = as_tensor(np.vstack([points_mm, np.ones(len(chosen))])).to(fixed.values)
        picked = as_tensor(chosen).to(fixed.values.device)
        self._values = fixed.values.flatten(1)[:, picked][:, None]
        self._weight = fixed.weight().flatten()[picked]

    def fit(
        self, moving: Volume, to_moving: Array, poses: list[Array], kind: str, iterations: int
    ) -> list[Match]:
        """Refine poses into the frame of `moving`; `to_moving` leads on to the real frame."""
        kind, voxel_mm = (
            "flat " * self._is_flat + kind,
            self._lattice.spacing_mm[int(self._is_flat) :],
        )
        box, count = self._lattice.box, self._points.shape[1]
        motions = as_tensor(linear.generators(kind, box)).to(self._points) @ self._points
        coverage = (
            torch.ones_like(moving.values[:1]) if moving.coverage is None else moving.coverage
        )
        # The points are scattered, so each is given as a displacement from zero.
        axes = [torch.zeros(n, dtype=torch.float64) for n in (len(poses), 1, count)]
        sampler = make_sampler(
            torch.cat([moving.values, coverage]), axes, moving.lattice.mm_to_index
        )
        for iteration in range(iterations + 1):
            matrices = as_tensor(np.array(poses)[:, :3]).to(self._points)
            sampled, inside = sampler.sample((matrices @ self._points).transpose(0, 1)[:, :, None])
            values = sampled[:-1, :, 0]
            weight = trust(sampled[-1, :, 0]) * inside[0, :, 0] * self._weight
            if iteration == iterations:
                break
            slopes = sampler.slopes()[:-1, :, :, 0]
            steps = _gauss_newton(
                slopes, values - self._values, weight, matrices[:, :, :3], motions
            )
            if np.abs(steps).max() < _SETTLED_VOXELS * voxel_mm.min():
                break
            limit = np.linalg.norm(steps, axis=1, keepdims=True) / voxel_mm.max()
            steps /= np.maximum(limit, 1)
            poses = [p @ linear.motion(kind, box, s) for p, s in zip(poses, steps, strict=True)]
        # Centred, or any two scans of long structures would seem to match.
        share = weight / weight.sum(dim=1, keepdim=True).clamp(min=1e-9)
        a, b = (v - (v * share).sum(dim=2, keepdim=True) for v in (self._values, values))
        cross, own, other = ((product * share).sum(dim=(0, 2)) for product in (a * b, a * a, b * b))
        correlations = cross / (own * other).sqrt().clamp(min=1e-9)
        overlaps = weight.sum(dim=1) / self._weight.sum().clamp(min=1e-9)
        found = zip(poses, correlations.tolist(), overlaps.tolist(), strict=True)
        return [
            Match(to_moving @ pose, correlation, overlap) for pose, correlation, overlap in found
        ]


def _gauss_newton(
    slopes: Tensor, residuals: Tensor, weight: Tensor, turns: Tensor, motions: Tensor
) -> Array:
    """Solve for each pose's step. Indices: pose k, point n, axes a and b, parameter p."""
    root = weight.sqrt()
    directions = torch.einsum("kab,pbn->akpn", turns, motions)
    slopes = (slopes * root).permute(1, 2, 0, 3)[:, :, None]
    jacobian = slopes[0] * directions[0, :, :, None]
    for axis in (1, 2):
        jacobian.addcmul_(slopes[axis], directions[axis, :, :, None])
    jacobian = jacobian.flatten(2)
    curvature = as_array(jacobian @ jacobian.transpose(1, 2)).astype(np.float64)
    pull = as_array(jacobian @ (residuals * root).transpose(0, 1).reshape(len(turns), -1, 1))
    damping = 1e-3 * np.trace(curvature, axis1=1, axis2=2) / len(motions) + 1e-30
    curvature += damping[:, None, None] * np.eye(len(motions))
    return np.asarray(-_OVERSHOOT * np.linalg.solve(curvature, pull)[:, :, 0])
