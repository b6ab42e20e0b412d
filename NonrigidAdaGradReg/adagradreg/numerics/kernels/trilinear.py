"""Trilinear interpolation of a chunk of points, for the kernels that need it.

Points go through several short loops in chunks that stay in cache, so that most loops vectorise.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from adagradreg.core.geometry import Array
from adagradreg.numerics.kernels.launch import helper

CHUNK = 512
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_FRACTION, _FREE, WITHIN, _EDGES, _ROWS = 0, 3, 6, 7, 15
# Rows of a power of two would compete for the same few lines of the cache.
_ROW = CHUNK + 16


@helper
def scratch() -> tuple[Array, Array]:
    return np.empty(CHUNK, np.uint32), np.empty((_ROWS, _ROW), np.float32)


@helper
def add(target: Array, values: Array, offset: np.float32) -> None:
    for i in range(len(target)):
        target[i] += values[i] + offset


@helper
def locate(z: Array, y: Array, x: Array, shape: tuple[int, ...], cell: Array, work: Array) -> None:
    """Find each point's cell from its voxel indices. `work[WITHIN]` is 1 inside the image."""
    depth, height, width = np.int32(shape[0]), np.int32(shape[1]), np.int32(shape[2])
    for i in range(len(z)):
        a, fz, free_z, in_z = _along(z[i], depth)
        b, fy, free_y, in_y = _along(y[i], height)
        c, fx, free_x, in_x = _along(x[i], width)
        cell[i] = np.int32(np.int32(a * height + b) * width + c)
        within = _ONE if in_z & in_y & in_x else _ZERO
        work[_FRACTION, i], work[_FRACTION + 1, i], work[_FRACTION + 2, i] = fz, fy, fx
        work[_FREE, i] = within if free_z else _ZERO
        work[_FREE + 1, i] = within if free_y else _ZERO
        work[_FREE + 2, i] = within if free_x else _ZERO
        work[WITHIN, i] = within


@helper
def _along(index: np.float32, length: np.int32) -> tuple[np.int32, np.float32, bool, bool]:
    last = np.float32(length - 1)
    clamped = min(max(index, _ZERO), last)
    # Clamped again as an integer, so that not even a NaN reads outside the image.
    whole = max(min(np.int32(clamped), np.int32(length - 2)), np.int32(0))
    is_free, is_inside = (index > _ZERO) & (index < last), abs(index - clamped) <= _HALF
    return whole, clamped - np.float32(whole), is_free, is_inside  # type: ignore[return-value]


@helper
def blend(
    image: Array, cell: Array, work: Array, values: Array, by_z: Array, by_y: Array, by_x: Array
) -> None:
    """Give the located points their values, and their slopes by each voxel index."""
    # Two neighbours along x are fetched as one number.
    pairs = as_strided(image.reshape(-1)[:2].view(np.uint64), (image.size - 1,), (4,))
    row, edges = np.uint64(image.shape[2]), work[_EDGES:].reshape(4, -1)
    plane, wide = row * np.uint64(image.shape[1]), edges.view(np.uint64)
    for i in range(len(values)):
        near = np.uint64(cell[i])
        wide[0, i], wide[1, i] = pairs[near], pairs[near + row]
        wide[2, i], wide[3, i] = pairs[near + plane], pairs[near + plane + row]
    for i in range(len(values)):
        fz, fy, fx = work[_FRACTION, i], work[_FRACTION + 1, i], work[_FRACTION + 2, i]
        # Names end in the z and y side of the cell's edge along x.
        v00, v01, v10, v11 = edges[0, 2 * i], edges[1, 2 * i], edges[2, 2 * i], edges[3, 2 * i]
        dx00, dx01 = edges[0, 2 * i + 1] - v00, edges[1, 2 * i + 1] - v01
        dx10, dx11 = edges[2, 2 * i + 1] - v10, edges[3, 2 * i + 1] - v11
        v00, v01, v10, v11 = v00 + fx * dx00, v01 + fx * dx01, v10 + fx * dx10, v11 + fx * dx11
        dy0, dy1 = v01 - v00, v11 - v10
        v0, v1 = v00 + fy * dy0, v10 + fy * dy1
        dx0, dx1 = dx00 + fy * (dx01 - dx00), dx10 + fy * (dx11 - dx10)
        values[i] = v0 + fz * (v1 - v0)
        by_z[i] = (v1 - v0) * work[_FREE, i]
        by_y[i] = (dy0 + fz * (dy1 - dy0)) * work[_FREE + 1, i]
        by_x[i] = (dx0 + fz * (dx1 - dx0)) * work[_FREE + 2, i]
