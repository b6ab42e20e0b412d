"""Small rigid and affine motions, as sums of basic ones."""

import copy
import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array, Box, affine, nearest_rotation
from adagradreg.numerics import separable
from adagradreg.numerics.device import as_array, as_tensor
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.model import JacobianNorms


def generators(kind: str, box: Box) -> Array:
    """Return matrices (3 x 4), each moving the box's points by about 1 mm.

    The kind is `rigid` or `affine`; with `flat ` before it, the first axis takes no part.
    """
    reach_mm = box.extent_mm / np.sqrt(12)
    parts = []
    axes = range(kind.startswith("flat"), 3)
    for a in axes:
        for b in axes:
            part = np.zeros((3, 4))
            if kind.endswith("affine"):
                part[a, b] = 1 / reach_mm[b]
            elif a < b:
                part[a, b] = 1 / np.hypot(reach_mm[a], reach_mm[b])
                part[b, a] = -part[a, b]
            else:
                continue
            part[:, 3] = -part[:, :3] @ box.centre_mm
            parts.append(part)
        parts.append(np.outer(np.eye(3)[a], [0, 0, 0, 1]))
    return np.array(parts)


def motion(kind: str, box: Box, parameters: Array) -> Array:
    """Return the 4 x 4 matrix of a sum of generators; a rigid one is made exactly rigid."""
    change = np.einsum("k,kij->ij", parameters, generators(kind, box))
    linear = np.eye(3) + change[:, :3]
    centre_mm = linear @ box.centre_mm + change[:, 3]
    if kind.endswith("rigid"):
        linear = nearest_rotation(linear)
    return affine(linear, centre_mm - linear @ box.centre_mm)


class LinearModel:
    """The displacement that a small rigid or affine motion gives to the points of a lattice."""

    def __init__(self, kind: str, points: Lattice, like: Tensor) -> None:
        self._kind, self._box = kind, points.box
        # An affine field is separable in (1, z) x (1, y) x (1, x).
        parts = generators(kind, points.box)
        terms = np.zeros((len(parts), 3, 2, 2, 2))
        terms[:, :, [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]] = parts
        self._terms = as_tensor(terms).flatten(1).to(like)
        self._use(points.axes_mm())

    def _use(self, axes_mm: list[Tensor]) -> None:
        self._axes_mm = axes_mm
        self.bases = [torch.stack([torch.ones_like(a), a], 1).to(self._terms) for a in axes_mm]
        self._evaluate = separable.Filter(self.bases)
        self._gather = self._evaluate.transposed()

    def on(self, indices: Sequence[Tensor]) -> "LinearModel":
        sampled = copy.copy(self)
        sampled._use([axis[index] for axis, index in zip(self._axes_mm, indices, strict=True)])
        return sampled

    def norms(self) -> JacobianNorms:
        # J is linear in the point: its mean square needs only moments, and it peaks at a corner.
        def jacobians(values: list[list[float]]) -> Array:
            points = [(*point, 1) for point in itertools.product(*values)]
            return np.asarray(np.einsum("kab,nb->nak", generators(self._kind, self._box), points))

        axes = [as_array(axis) for axis in self._axes_mm]
        typical = jacobians([[a.mean() - a.std(), a.mean() + a.std()] for a in axes])
        corners = jacobians([[a.min(), a.max()] for a in axes])
        c = np.einsum("nak,nal->kl", typical, typical) / len(typical)

        def largest(middle: Array) -> float:
            products = corners @ middle @ corners.transpose(0, 2, 1)
            sizes = np.trace(products, axis1=1, axis2=2) + np.sqrt(8) * np.linalg.norm(
                products, axis=(1, 2)
            )
            return float(sizes.max())

        return JacobianNorms(
            float(c.trace()), float(np.linalg.norm(c)), largest(np.eye(len(c))), largest(c)
        )

    def at_rest(self) -> Tensor:
        return self._terms.new_zeros(len(self._terms))

    def coefficients(self, parameters: Tensor) -> Tensor:
        return (parameters @ self._terms).view(3, 2, 2, 2)

    def by_parameters(self, gradient: Tensor) -> Tensor:
        return self._terms @ gradient.flatten()

    def field(self, parameters: Tensor) -> Tensor:
        return self._evaluate(self.coefficients(parameters))

    def adjoint(self, force: Tensor) -> Tensor:
        return self.by_parameters(self._gather(force))

    def matrix(self, parameters: Tensor) -> Array:
        return motion(self._kind, self._box, as_array(parameters.double()))
