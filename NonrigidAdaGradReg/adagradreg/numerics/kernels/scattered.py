"""A cubic B-spline at scattered points, without 64 gathered copies of each."""

import numpy as np
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_array
from adagradreg.numerics.kernels.launch import helper, kernel, prange

_CHUNK = 1024
_ZERO, _HALF, _ONE, _SIXTH = np.float32(0), np.float32(0.5), np.float32(1), np.float32(1 / 6)


def evaluate(interleaved: Tensor, index: Tensor, out: Tensor) -> None:
    _evaluate(as_array(interleaved), as_array(index.contiguous()), as_array(out))


@kernel
def _evaluate(knots: Array, index: Array, out: Array) -> None:
    for chunk in prange((index.shape[1] + _CHUNK - 1) // _CHUNK):
        _evaluate_chunk(np.int64(chunk) * _CHUNK, knots, index, out)


@helper
def _evaluate_chunk(start: int, knots: Array, index: Array, out: Array) -> None:
    flat, row, plane = knots.reshape(-1), 3 * knots.shape[2], 3 * knots.shape[2] * knots.shape[1]
    for p in range(start, min(start + _CHUNK, index.shape[1])):
        k, wz, dz = _weights(index[0, p], knots.shape[0])
        j, wy, dy = _weights(index[1, p], knots.shape[1])
        i, wx, dx = _weights(index[2, p], knots.shape[2])
        corner = k * plane + j * row + 3 * i
        for c in range(3):
            value = by_z = by_y = by_x = _ZERO
            for a in range(4):
                in_plane = plane_by_y = plane_by_x = _ZERO
                for b in range(4):
                    at = corner + a * plane + b * row + c
                    in_row = _mixed(flat, at, wx)
                    in_plane += wy[b] * in_row
                    if out.shape[1] > 1:
                        plane_by_y += dy[b] * in_row
                        plane_by_x += wy[b] * _mixed(flat, at, dx)
                value += wz[a] * in_plane
                by_z += dz[a] * in_plane
                by_y += wz[a] * plane_by_y
                by_x += wz[a] * plane_by_x
            out[c, 0, p] = value
            if out.shape[1] > 1:
                out[c, 1, p], out[c, 2, p], out[c, 3, p] = by_z, by_y, by_x


@helper
def _mixed(flat: Array, at: int, weights: Array) -> Array:
    near = weights[0] * flat[np.uint64(at)] + weights[1] * flat[np.uint64(at + 3)]
    far = weights[2] * flat[np.uint64(at + 6)] + weights[3] * flat[np.uint64(at + 9)]
    return near + far  # type: ignore[no-any-return]


@helper
def _weights(position: np.float32, count: int) -> tuple[object, ...]:
    """Return the first of the four knots, their weights, and the weights' derivatives."""
    position = min(max(position, _ONE), np.float32(count - 2))
    # Clamped again as an integer, so that not even a NaN reads outside the knots.
    whole = max(min(int(position), count - 3), 1)
    t = position - np.float32(whole)
    s = _ONE - t
    first, last, rise, fall = s * s * s * _SIXTH, t * t * t * _SIXTH, t * t * _HALF, s * s * _HALF
    weights = first, s - first - first + last, t - last - last + first, last
    return whole - 1, weights, (-fall, fall + fall + rise - _ONE, _ONE - rise - rise - fall, rise)
