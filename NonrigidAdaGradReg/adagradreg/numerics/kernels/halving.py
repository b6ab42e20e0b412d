"""The window sums' fastest axis: a filter of seven taps at every second voxel, and its adjoint."""

import numpy as np
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_array
from adagradreg.numerics.kernels.banded import band, mix
from adagradreg.numerics.kernels.launch import helper, kernel, prange

_REACH = 3


class Halving:
    def __init__(self, along_z: Tensor, along_x: Tensor) -> None:
        self._band = band(along_z)
        matrix = np.pad(as_array(along_x), [(0, 0), (_REACH, _REACH + 2)])
        rows = np.arange(len(matrix))
        # Tap t of window i lies on voxel 2 i + t - 3.
        self._taps = np.stack([matrix[rows, 2 * rows + t] for t in range(2 * _REACH + 1)])
        self._padded = np.pad(self._taps, [(0, 0), (1, 2)])
        assert np.count_nonzero(self._taps) == np.count_nonzero(matrix)

    def reduce(self, volume: Array, out: Tensor) -> Tensor:
        """Along the slowest axis too."""
        _reduce(volume, *self._band, self._taps, as_array(out))
        return out

    def spread(self, windows: Tensor, out: Array) -> None:
        _spread(as_array(windows), self._padded, out)


@kernel
def _reduce(volume: Array, weights: Array, ranges: Array, taps: Array, out: Array) -> None:
    for plane in prange(out.shape[1]):
        _reduce_plane(np.int64(plane), volume, (weights, ranges), taps, out)


@helper
def _reduce_plane(
    k: int, volume: Array, matrix: tuple[Array, Array], taps: Array, out: Array
) -> None:
    rows, count = np.empty(volume.shape[2:], np.float32), out.shape[3]
    even, odd = np.zeros(count + 4, np.float32), np.zeros(count + 4, np.float32)
    for c in range(len(volume)):
        mix(volume[c].reshape(volume.shape[1], -1), matrix, k, k + 1, rows.reshape(1, -1))
        for j in range(len(rows)):
            row, target = rows[j], out[c, k, j]
            for i in range(len(row) // 2):
                even[i + 1], odd[i + 2] = row[2 * i], row[2 * i + 1]
            if len(row) % 2:
                even[count] = row[-1]
            for i in range(count):
                target[i] = (
                    taps[0, i] * odd[i]
                    + taps[1, i] * even[i]
                    + taps[2, i] * odd[i + 1]
                    + taps[3, i] * even[i + 1]
                    + taps[4, i] * odd[i + 2]
                    + taps[5, i] * even[i + 2]
                    + taps[6, i] * odd[i + 3]
                )


@kernel
def _spread(windows: Array, taps: Array, out: Array) -> None:
    for plane in prange(out.shape[1]):
        _spread_plane(np.int64(plane), windows, taps, out)


@helper
def _spread_plane(k: int, windows: Array, taps: Array, out: Array) -> None:
    """`taps` has one empty window before the first, and two after the last."""
    count = windows.shape[3]
    padded, even, odd = (
        np.zeros(count + 3, np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    for c in range(len(out)):
        for j in range(out.shape[2]):
            row, target = windows[c, k, j], out[c, k, j]
            for i in range(count):
                padded[i + 1] = row[i]
            for i in range(count):
                last, own, later = padded[i], padded[i + 1], padded[i + 2]
                even[i] = taps[5, i] * last + taps[3, i + 1] * own + taps[1, i + 2] * later
                near = taps[6, i] * last + taps[4, i + 1] * own + taps[2, i + 2] * later
                odd[i] = near + taps[0, i + 3] * padded[i + 3]
            for i in range(len(target) // 2):
                target[2 * i], target[2 * i + 1] = even[i], odd[i]
            if len(target) % 2:
                target[-1] = even[-1]
