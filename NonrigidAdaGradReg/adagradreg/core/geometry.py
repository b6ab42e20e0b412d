"""Voxel grids and 4 x 4 matrices in physical space."""

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    # Slicer's own process uses this file, and should not wait for SimpleITK to load.
    import SimpleITK as sitk

Array = NDArray[Any]

LPS_RAS_SIGNS = np.array([-1.0, -1.0, 1.0])
RESAMPLED_KEY, CALIBRATED_KEY = "adagradreg_resampled", "adagradreg_calibrated"
"""In an image's metadata, from its reader to its `Grid`."""


@dataclass(frozen=True)
class Grid:
    """Where an image's voxels are, in SimpleITK's terms."""

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]
    is_resampled: bool = field(default=False, compare=False)
    """These are not the voxels of the image's files, so no other program's indices fit them."""
    is_calibrated: bool = field(default=False, compare=False)
    """ImageJ opens the image's file with a scale, and then measures in that, not in pixels."""

    @classmethod
    def of(cls, image: "sitk.Image") -> Self:
        placement = image.GetSpacing(), image.GetOrigin(), image.GetDirection()
        return cls(
            image.GetSize(), *placement, *map(image.HasMetaDataKey, (RESAMPLED_KEY, CALIBRATED_KEY))
        )

    @classmethod
    def from_matrix(cls, array_index_to_lps: Array, shape: tuple[int, ...]) -> Self:
        steps, origin = array_index_to_lps[:3, 2::-1], array_index_to_lps[:3, 3]
        spacing = np.linalg.norm(steps, axis=0)
        placement = [tuple(a.ravel().tolist()) for a in (spacing, origin, steps / spacing)]
        return cls(tuple(shape[::-1]), placement[0], placement[1], placement[2])

    @property
    def axes_lps(self) -> Array:
        """Unit vectors, as columns in array order: the last is the fastest-running index."""
        return np.reshape(self.direction, (3, 3))[:, ::-1]

    @property
    def array_index_to_lps(self) -> Array:
        return affine(self.axes_lps * self.spacing[::-1], self.origin)

    @property
    def frame_to_lps(self) -> Array:
        """From millimetres along the array's axes, counted from the first voxel."""
        return affine(self.axes_lps, self.origin)

    @property
    def is_flat(self) -> bool:
        return min(self.size) == 1

    @property
    def voxel_ml(self) -> float:
        return float(np.prod(self.spacing)) / 1000

    @property
    def sides_mm(self) -> Array:
        """The spacing and the extent, as rows, along the axes with more than one voxel."""
        sides = np.array([self.spacing, np.multiply(self.spacing, self.size)])
        return np.asarray(sides[:, np.array(self.size) > 1])

    def array_indices(self, points_lps: Array) -> Array:
        return transformed(np.linalg.inv(self.array_index_to_lps), points_lps)

    def nearest_voxels(self, points_lps: Array) -> tuple[Array, ...]:
        """Return an index into the image's array."""
        index = np.floor(self.array_indices(points_lps) + 0.5).astype(np.int64)
        return tuple(np.clip(index, 0, np.array(self.size[::-1]) - 1).T)

    def points_lps(self) -> Array:
        """Return the centre of every voxel, in the array's order."""
        return transformed(self.array_index_to_lps, np.indices(self.size[::-1]).reshape(3, -1).T)

    def corners_lps(self, of_centres: bool = False) -> Array:
        voxels = Box(np.zeros(3), np.array(self.size[::-1]) - 1).grown(0 if of_centres else 0.5)
        return transformed(self.array_index_to_lps, voxels.corners())

    def part(self, cut: tuple[slice, ...]) -> "Grid":
        """Return the grid of `array[cut]`."""
        ranges = [range(count)[piece] for count, piece in zip(self.size[::-1], cut, strict=True)]
        origin = transformed(self.array_index_to_lps, np.array([r.start for r in ranges]))
        size = tuple(len(r) for r in reversed(ranges))
        return Grid(size, self.spacing, tuple(origin.tolist()), self.direction)

    def cut_around(self, points_lps: Array, margin_voxels: int = 0) -> tuple[slice, ...]:
        """Return the slices of the array that span these points; none if they miss it."""
        index = self.array_indices(points_lps)
        low = np.maximum(np.floor(index.min(axis=0)) - margin_voxels, 0).astype(int)
        high = np.minimum(np.ceil(index.max(axis=0)) + 1 + margin_voxels, self.size[::-1]).astype(
            int
        )
        return tuple(map(slice, low.tolist(), high.tolist())) if (low < high).all() else ()

    def contains(self, points_lps: Array, margin_mm: float = 0) -> Array:
        index, reach = (
            self.array_indices(points_lps),
            0.5 + margin_mm / np.array(self.spacing[::-1]),
        )
        return np.asarray(
            ((index >= -reach) & (index <= np.array(self.size[::-1]) - 1 + reach)).all(axis=1)
        )

    def meets(self, points_lps: Array, margin_mm: float = 0) -> bool:
        """Tell whether the box around these points, along the grid's axes, touches the grid."""
        index, reach = (
            self.array_indices(points_lps),
            0.5 + margin_mm / np.array(self.spacing[::-1]),
        )
        last = np.array(self.size[::-1]) - 1
        return bool(((index.max(axis=0) > -reach) & (index.min(axis=0) < last + reach)).all())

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

    @classmethod
    def around(cls, points: Array) -> "Box":
        return cls(points.min(axis=0), points.max(axis=0))

    def holds(self, points: Array) -> Array:
        return np.asarray(((points >= self.low_mm) & (points <= self.high_mm)).all(axis=1))

    def corners(self) -> Array:
        return np.array(list(itertools.product(*zip(self.low_mm, self.high_mm, strict=True))))

    def mapped(self, matrix: Array) -> "Box":
        """Return the smallest box that holds this one after the mapping."""
        return Box.around(transformed(matrix, self.corners()))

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


def rotation(vector: Array) -> Array:
    """Rodrigues' formula. scipy's takes a quarter of a second to import."""
    angle = float(np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector / angle)
    return np.asarray(np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross)


def nearest_rotation(linear: Array) -> Array:
    """Of one 3 x 3 matrix or a stack."""
    left, _, right = np.linalg.svd(linear)
    return np.asarray(left @ right)


def fitted_motion(sources: Array, targets: Array, kind: str, weights: Array | None = None) -> Array:
    """Return the `rigid` or `affine` matrix that takes the sources nearest to the targets."""
    weights = np.ones(len(sources)) if weights is None else weights
    own, other = (np.average(points, axis=0, weights=weights) for points in (sources, targets))
    weighted = (sources - own) * weights[:, None]
    cross = (targets - other).T @ weighted
    if kind == "rigid":
        left, _, right = np.linalg.svd(cross)
        linear = left * [1, 1, np.sign(np.linalg.det(left @ right))] @ right
    else:
        linear = cross @ np.linalg.inv((sources - own).T @ weighted)
    return affine(linear, other - linear @ own)
