"""A separable filter's two slow axes, visiting only the few taps that are not zero."""

import numpy as np
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_array
from adagradreg.numerics.kernels.launch import helper, kernel, prange


class BandedPair:
    def __init__(self, along_z: Tensor | None, along_y: Tensor) -> None:
        self.planes = 0 if along_z is None else len(along_z)
        self._bands = (*band(along_y[:0] if along_z is None else along_z), *band(along_y))

    def apply(self, volume: Tensor, out: Tensor) -> None:
        _filter(as_array(volume.contiguous()), *self._bands, as_array(out))


def band(matrix: Tensor) -> tuple[Array, Array]:
    """Return the matrix, and the range of columns that each row uses."""
    weights = as_array(matrix.contiguous())
    used = weights != 0
    stops = (used.shape[1] - used[:, ::-1].argmax(axis=1)) * used.any(axis=1)
    return weights, np.stack([used.argmax(axis=1), stops], axis=1)


@kernel
def _filter(
    volume: Array, weights_z: Array, ranges_z: Array, weights_y: Array, ranges_y: Array, out: Array
) -> None:
    for plane in prange(out.shape[1]):
        _filter_plane(np.int64(plane), volume, weights_z, ranges_z, weights_y, ranges_y, out)


@helper
def _filter_plane(
    k: int,
    volume: Array,
    weights_z: Array,
    ranges_z: Array,
    weights_y: Array,
    ranges_y: Array,
    out: Array,
) -> None:
    planes = volume.reshape(volume.shape[0], volume.shape[1], -1)
    rows = np.empty(volume.shape[2:], np.float32)
    flat = rows.reshape(1, -1)
    for c in range(len(volume)):
        if len(weights_z):
            mix(planes[c], (weights_z, ranges_z), k, k + 1, flat)
        source = rows if len(weights_z) else volume[c, k]
        mix(source, (weights_y, ranges_y), 0, len(weights_y), out[c, k])


@helper
def mix(rows: Array, matrix: tuple[Array, Array], first: int, stop: int, out: Array) -> None:
    """Set `out` to `weights[first:stop] @ rows`, four taps to a pass."""
    (weights, ranges), count, zero = matrix, rows.shape[1], np.float32(0)
    for j in range(first, stop):
        low, last, target = ranges[j, 0], ranges[j, 1] - 1, j - first
        if last < low:
            out[target] = zero
        for a in range(low, last + 1, 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            wa, wb = weights[j, a], weights[j, b] if b > a else zero
            wc, wd = weights[j, c] if c > b else zero, weights[j, d] if d > c else zero
            if a == low:
                for i in range(count):
                    out[target, i] = (
                        wa * rows[a, i] + wb * rows[b, i] + wc * rows[c, i] + wd * rows[d, i]
                    )
            else:
                for i in range(count):
                    out[target, i] += (
                        wa * rows[a, i] + wb * rows[b, i] + wc * rows[c, i] + wd * rows[d, i]
                    )
