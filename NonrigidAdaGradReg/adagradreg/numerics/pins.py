"""Points that a spline must take to given places: guide landmarks, and rigid bodies.

They act by projection after each step. A penalty would need a weight for every metric and level.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from adagradreg.core.geometry import Array, nearest_rotation, transformed
from adagradreg.numerics.deformation import squared_lengths
from adagradreg.numerics.device import as_array, as_tensor
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.scattered import Taps

_MOST_MOMENTUM = 0.85


@dataclass(frozen=True)
class Pins:
    points_mm: Array
    """In the fixed frame, (n, 3): the guides, then the points of the bodies."""
    targets_mm: Array
    """Where the guides belong, in the moving frame."""
    bodies: Array
    """For each other point, the number of its body, counted from 0."""

    def guides(self) -> "Pins":
        return Pins(self.points_mm[: len(self.targets_mm)], self.targets_mm, self.bodies[:0])

    def wanted(self, mapped_mm: Array) -> Array:
        """Return where the points belong, if each body takes the rigid motion nearest to this."""
        count, body = len(self.targets_mm), self.bodies
        if len(body) == 0:
            return self.targets_mm

        def means(values: Array) -> Array:
            sums = [np.bincount(body, column) for column in values.reshape(len(body), -1).T]
            return np.asarray(np.transpose(sums) / np.bincount(body)[:, None])

        own = self.points_mm[count:] - means(self.points_mm[count:])[body]
        turns = nearest_rotation(means(mapped_mm[count:, :, None] * own[:, None]).reshape(-1, 3, 3))
        rigid = np.einsum("nab,nb->na", turns[body], own) + means(mapped_mm[count:])[body]
        return np.vstack([self.targets_mm, rigid])


class Projection:
    """Changes a spline as little as will bring each pin to within `slack_mm` of its place."""

    def __init__(
        self, pins: Pins, knots: Lattice, pose: Array, like: Tensor, slack_mm: Array
    ) -> None:
        self._pins, self._pose = pins, pose
        self._taps = self._taps_on(knots, like)
        self._at_rest = as_tensor(pins.points_mm.T).to(like)
        self._slack_mm = as_tensor(slack_mm).to(like)

    def _taps_on(self, knots: Lattice, like: Tensor) -> Taps:
        index = transformed(knots.mm_to_index, self._pins.points_mm)
        return Taps(as_tensor(index.T).to(like), knots.shape)

    def hold(self, detailed: Tensor, knots: Lattice, coefficients: Tensor) -> None:
        """Count in what a finer spline has beyond these coefficients."""
        self._at_rest += self._taps_on(knots, detailed).evaluate(detailed)
        self._at_rest -= self._taps.evaluate(coefficients)

    def misses(self, coefficients: Tensor) -> Tensor:
        """Return the move that each point still needs, beyond its slack."""
        moved = self._at_rest + self._taps.evaluate(coefficients)
        wanted_mm = self._pins.wanted(transformed(self._pose, as_array(moved).T))
        needed = as_tensor(transformed(np.linalg.inv(self._pose), wanted_mm).T).to(moved) - moved
        lengths = squared_lengths(needed).sqrt_().clamp_(min=1e-9)
        return needed * (1 - self._slack_mm / lengths).clamp_(min=0)

    def __call__(self, parameters: Tensor, unit_mm: Tensor | None = None) -> None:
        unit = 1 if unit_mm is None else unit_mm
        misses = self.misses(parameters * unit)
        pulling = (squared_lengths(misses) > 0)[None].to(misses)
        # Points that share knots share the work, so the step never overshoots.
        crowding = self._taps.evaluate(self._taps.adjoint(pulling))
        parameters += self._taps.adjoint(misses / crowding.clamp_(min=1e-6)) / unit

    def settle(self, parameters: Tensor, steps: int) -> None:
        """Project repeatedly. A body's many points converge slowly without Nesterov's momentum."""
        last = parameters.clone()
        for step in range(steps):
            if len(self._pins.bodies):
                now = parameters.clone()
                parameters += min(step / (step + 3), _MOST_MOMENTUM) * (now - last)
                last = now
            self(parameters)
