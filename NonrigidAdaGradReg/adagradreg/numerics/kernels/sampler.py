"""The sampler as one kernel, which gives value, slope and validity in a single pass."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_array
from adagradreg.numerics.kernels.launch import helper, kernel, prange

# Points go through several short loops in chunks that stay in cache, so that most loops vectorise.
_CHUNK = 512
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


class NumbaSampler:
    def __init__(self, image: Tensor, axes: Sequence[Tensor], to_index: Array) -> None:
        z, y, x = (as_array(axis) for axis in axes)
        shape = len(z), len(y), len(x)
        self._values = image.new_empty(len(image), *shape)
        self._slopes = image.new_empty(len(image), 3, *shape)
        self._inside = torch.empty(1, *shape, dtype=torch.uint8)
        by_z, by_y, by_x, offset = to_index[:3].T[:, :, None]
        in_plane = ((by_y * y)[:, :, None] + (by_x * x)[:, None]).reshape(3, -1)
        geometry = (by_z * z + offset, in_plane, to_index[:3, :3])
        self._arguments = (
            as_array(image.contiguous()),
            *(np.ascontiguousarray(part, np.float32) for part in geometry),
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
    cell = np.empty(_CHUNK, np.uint32)
    within = np.empty(_CHUNK, np.float32)
    fraction, free = np.empty((3, _CHUNK), np.float32), np.empty((3, _CHUNK), np.float32)
    corner, rise = np.empty((8, _CHUNK), np.float32), np.empty((3, _CHUNK), np.float32)
    one, row = np.uint64(1), np.uint64(image.shape[3])
    plane = row * np.uint64(image.shape[2])
    for start in range(0, inside.shape[1], _CHUNK):
        first, count = np.uint64(start), np.uint64(min(_CHUNK, inside.shape[1] - start))
        for i in range(count):
            cell[i], within[i] = 0, _ONE
        for a in range(3):
            by_z, by_y, by_x, offset = linear[a, 0], linear[a, 1], linear[a, 2], of_plane[a, k]
            length = np.int32(image.shape[a + 1])
            last, last_cell = np.float32(length - 1), np.int32(length - 2)
            for i in range(count):
                p = first + i
                moved = by_z * shift[0, k, p] + by_y * shift[1, k, p] + by_x * shift[2, k, p]
                rise[a, i] = offset + in_plane[a, p] + moved
            for i in range(count):
                index = rise[a, i]
                clamped = min(max(index, _ZERO), last)
                # Clamped again as an integer, so that not even a NaN reads outside the image.
                whole = max(min(np.int32(clamped), last_cell), np.int32(0))
                cell[i] = np.int32(cell[i]) * length + whole
                fraction[a, i] = clamped - np.float32(whole)
                free[a, i] = _ONE if (index > _ZERO) & (index < last) else _ZERO
                within[i] *= _ONE if abs(index - clamped) <= _HALF else _ZERO
        for i in range(count):
            inside[k, first + i] = within[i] > _ZERO
        for c in range(len(image)):
            voxels = image[c].reshape(-1)
            for i in range(count):
                near = np.uint64(cell[i])
                far = near + plane
                corner[0, i], corner[1, i] = voxels[near], voxels[near + one]
                corner[2, i], corner[3, i] = voxels[near + row], voxels[near + row + one]
                corner[4, i], corner[5, i] = voxels[far], voxels[far + one]
                corner[6, i], corner[7, i] = voxels[far + row], voxels[far + row + one]
            for i in range(count):
                fz, fy, fx = fraction[0, i], fraction[1, i], fraction[2, i]
                # Names end in the z and y side of the cell's edge along x.
                dx00, dx01 = corner[1, i] - corner[0, i], corner[3, i] - corner[2, i]
                dx10, dx11 = corner[5, i] - corner[4, i], corner[7, i] - corner[6, i]
                v00, v01 = corner[0, i] + fx * dx00, corner[2, i] + fx * dx01
                v10, v11 = corner[4, i] + fx * dx10, corner[6, i] + fx * dx11
                dy0, dy1 = v01 - v00, v11 - v10
                v0, v1 = v00 + fy * dy0, v10 + fy * dy1
                dx0, dx1 = dx00 + fy * (dx01 - dx00), dx10 + fy * (dx11 - dx10)
                values[c, k, first + i] = v0 + fz * (v1 - v0)
                rise[0, i] = (v1 - v0) * free[0, i] * within[i]
                rise[1, i] = (dy0 + fz * (dy1 - dy0)) * free[1, i] * within[i]
                rise[2, i] = (dx0 + fz * (dx1 - dx0)) * free[2, i] * within[i]
            for a in range(3):
                by_z, by_y, by_x = linear[0, a], linear[1, a], linear[2, a]
                for i in range(count):
                    slope = by_z * rise[0, i] + by_y * rise[1, i] + by_x * rise[2, i]
                    slopes[c, a, k, first + i] = slope
