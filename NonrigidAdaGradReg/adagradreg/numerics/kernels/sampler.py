"""The sampler as one kernel, which gives value, slope and validity in a single pass."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_array, new_buffer
from adagradreg.numerics.kernels.launch import helper, kernel, prange
from adagradreg.numerics.kernels.trilinear import CHUNK, WITHIN, add, blend, locate, scratch


class NumbaSampler:
    def __init__(
        self, image: Tensor, axes: Sequence[Tensor], to_index: Array, with_slopes: bool = True
    ) -> None:
        shape = tuple(map(len, axes))
        self._values = new_buffer(image, len(image), *shape)
        self._slopes = new_buffer(image, len(image), 3 * with_slopes, *shape)
        self._inside = torch.empty(1, *shape, dtype=torch.uint8)
        self._arguments = (
            as_array(image.contiguous()),
            *rest_indices(axes, to_index),
            np.ascontiguousarray(to_index[:3, :3], np.float32),
            *(as_array(out.flatten(-2)) for out in (self._values, self._slopes, self._inside[0])),
        )

    def sample(self, displacement: Tensor) -> tuple[Tensor, Tensor]:
        _sample(as_array(displacement.contiguous().flatten(-2)), *self._arguments)
        return self._values, self._inside.view(torch.bool)

    def pull_back(self, d_values: Tensor) -> Tensor:
        force = self._slopes[0].mul_(d_values[0])
        for slope, d_channel in zip(self._slopes[1:], d_values[1:], strict=True):
            force.addcmul_(slope, d_channel)
        return force

    def slopes(self) -> Tensor:
        return self._slopes


def rest_indices(axes: Sequence[Tensor], to_index: Array) -> tuple[Array, Array]:
    """Return the voxel indices of undisplaced points: a part for each plane, and one within it."""
    z, y, x = (as_array(axis) for axis in axes)
    by_z, by_y, by_x, offset = to_index[:3].T[:, :, None]
    in_plane = ((by_y * y)[:, :, None] + (by_x * x)[:, None]).reshape(3, -1)
    return np.ascontiguousarray(by_z * z + offset, np.float32), np.ascontiguousarray(
        in_plane, np.float32
    )


@kernel
def _sample(
    shift: Array,
    image: Array,
    of_plane: Array,
    in_plane: Array,
    linear: Array,
    values: Array,
    slopes: Array,
    inside: Array,
) -> None:
    for plane in prange(len(inside)):
        k = np.int64(plane)
        _sample_plane(k, shift, image, of_plane, in_plane, linear, values, slopes, inside)


@helper
def _sample_plane(
    k: int,
    shift: Array,
    image: Array,
    of_plane: Array,
    in_plane: Array,
    linear: Array,
    values: Array,
    slopes: Array,
    inside: Array,
) -> None:
    (cell, work), index = scratch(), np.empty((3, CHUNK), np.float32)
    for start in range(0, inside.shape[1], CHUNK):
        part = slice(start, start + CHUNK)
        is_inside = inside[k, part]
        count, moves = len(is_inside), (shift[0, k, part], shift[1, k, part], shift[2, k, part])
        z, y, x = index[0, :count], index[1, :count], index[2, :count]
        for a in range(3):
            _combine(moves, linear[a], index[a, :count])
            add(index[a, :count], in_plane[a, part], of_plane[a, k])
        locate(z, y, x, image.shape[1:], cell, work)
        for i in range(count):
            is_inside[i] = work[WITHIN, i] > 0
        for c in range(len(image)):
            blend(image[c], cell, work, values[c, k, part], z, y, x)
            for a in range(slopes.shape[1]):
                _combine((z, y, x), linear[:, a], slopes[c, a, k, part])


@helper
def _combine(parts: tuple[Array, Array, Array], factors: Array, out: Array) -> None:
    (z, y, x), by_z, by_y, by_x = parts, factors[0], factors[1], factors[2]
    for i in range(len(out)):
        out[i] = by_z * z[i] + by_y * y[i] + by_x * x[i]
