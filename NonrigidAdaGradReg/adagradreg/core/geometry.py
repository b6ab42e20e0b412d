"""Voxel grids and 4 x 4 matrices in physical space."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    # Slicer's own process uses this file, and should not wait for SimpleITK to load.
    import SimpleITK as sitk

Array = NDArray[Any]

LPS_RAS_SIGNS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Grid:
    """Where an image's voxels are, in SimpleITK's terms."""

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, image: "sitk.Image") -> Self:
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @property
    def axes_lps(self) -> Array:
        """Unit vectors, as columns in array order: the last is the fastest-running index."""
        return np.reshape(self.direction, (3, 3))[:, ::-1]

    @property
    def array_index_to_lps(self) -> Array:
        return affine(self.axes_lps * self.spacing[::-1], self.origin)

    def contains(self, points_lps: Array) -> Array:
        index = transformed(np.linalg.inv(self.array_index_to_lps), points_lps)
        return np.asarray(
            ((index >= -0.5) & (index <= np.array(self.size[::-1]) - 0.5)).all(axis=1)
        )

    def place(self, image: "sitk.Image") -> "sitk.Image":
        """Give `image` this grid's position, and return it."""
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image


@dataclass(frozen=True)
class Box:
    """An axis-parallel box in some frame."""

    low_mm: Array
    high_mm: Array

    @property
    def extent_mm(self) -> Array:
        return np.asarray(self.high_mm - self.low_mm)

    @property
    def centre_mm(self) -> Array:
        return np.asarray((self.low_mm + self.high_mm) / 2)

    @property
    def side_mm(self) -> float:
        """The side of a cube of the same volume."""
        return float(np.cbrt(self.extent_mm.prod()))

    def mapped(self, matrix: Array) -> "Box":
        """Return the smallest box that holds this one after the mapping."""
        corners = itertools.product(*zip(self.low_mm, self.high_mm, strict=True))
        points = transformed(matrix, np.array(list(corners)))
        return Box(points.min(axis=0), points.max(axis=0))

    def grown(self, margin_mm: float | Array) -> "Box":
        return Box(self.low_mm - margin_mm, self.high_mm + margin_mm)

    def __and__(self, other: "Box") -> "Box":
        return Box(np.maximum(self.low_mm, other.low_mm), np.minimum(self.high_mm, other.high_mm))


def affine(linear: ArrayLike, offset: ArrayLike) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = offset
    return matrix


def transformed(matrix: Array, points: Array) -> Array:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def nearest_rotation(linear: Array) -> Array:
    left, _, right = np.linalg.svd(linear)
    return np.asarray(left @ right)
