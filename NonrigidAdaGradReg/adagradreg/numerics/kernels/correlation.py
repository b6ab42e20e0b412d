"""A whole iteration of local correlation in two kernels, which keep each plane in cache.

The first goes from the coefficients to the window sums, and the second back. The fastest axis is
filtered at the small ends of both.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_array, as_tensor, new_buffer
from adagradreg.numerics.kernels.banded import BandedPair, band, mix
from adagradreg.numerics.kernels.halving import Halving
from adagradreg.numerics.kernels.launch import helper, kernel, prange
from adagradreg.numerics.kernels.sampler import rest_indices
from adagradreg.numerics.kernels.trilinear import CHUNK, WITHIN, add, blend, locate, scratch
from adagradreg.numerics.volume import TRUST_OFFSET, TRUST_SLOPE, Volume

_BLOCKS = 16
_SLOPE, _OFFSET = np.float32(TRUST_SLOPE), np.float32(TRUST_OFFSET)
_ZERO, _ONE = np.float32(0), np.float32(1)


class FusedCorrelation:
    def __init__(
        self,
        bases: Sequence[Tensor],
        windows: Sequence[Tensor],
        fixed: Tensor,
        moving: Volume,
        axes: Sequence[Tensor],
        to_index: Array,
        held_field: Tensor | None,
    ) -> None:
        (z, y, x), (wz, wy, wx) = (basis.to(fixed) for basis in bases), windows
        self._turn = as_tensor(to_index[:3, :3]).to(fixed)
        self._basis_x, self._gather = x, BandedPair(z.T, torch.eye(y.shape[1]))
        self._down = (band(z), band(y), band(wy))
        self._back = (band(wz.T), band(wy.T), band(y.T))
        self._halving = Halving(wz, wx)
        held = fixed[:0] if held_field is None else self._turned(self._turn, held_field)
        self._rest = (*rest_indices(axes, to_index), as_array(held.flatten(2)))
        coverage = moving.values[:0] if moving.coverage is None else moving.coverage
        self._weight = new_buffer(fixed, *fixed.shape)
        images = moving.values[0], coverage, fixed[0].flatten(1), self._weight[0].flatten(1)
        self._images = tuple(as_array(image.contiguous()) for image in images)
        # The warped values, and their three slopes.
        self._kept = as_array(new_buffer(fixed, 4, len(z), len(y) * len(x)))
        self._rows = np.empty((3, len(z), len(wy), len(x)), np.float32)
        self._windows = new_buffer(fixed, 3, len(wz), len(wy), len(wx))
        self._spread = np.empty((3, len(wz), len(wy), len(x)), np.float32)
        self._forces = new_buffer(fixed, 3, len(z), y.shape[1], len(x))
        self._on_knots = new_buffer(fixed, 3, z.shape[1], y.shape[1], len(x))

    @staticmethod
    def _turned(matrix: Tensor, vectors: Tensor) -> Tensor:
        return (matrix @ vectors.flatten(1)).view(vectors.shape)

    def weigh(self, coefficients: Tensor, fixed_weight: Tensor) -> tuple[Tensor, Tensor]:
        """Return the overlap's weight, and the window sums of it, times the fixed, times twice."""
        self._weight.copy_(fixed_weight)
        return self._weight, self._sums(coefficients, True)

    def sums(self, coefficients: Tensor) -> Tensor:
        """Return the weighted window sums of the warped, its square, and it times the fixed."""
        return self._sums(coefficients, False)

    def _sums(self, coefficients: Tensor, is_weighing: bool) -> Tensor:
        torch.matmul(self._turned(self._turn, coefficients), self._basis_x.T, out=self._on_knots)
        along_x = as_array(self._on_knots)
        _forward(along_x, self._down, self._rest, self._images, is_weighing, self._kept, self._rows)
        return self._halving.reduce(self._rows, self._windows)

    def gradient(self, terms: Tensor) -> Tensor:
        """From each window's terms, as the metric gives them, to the gradient by coefficient."""
        self._halving.spread(terms, self._spread)
        _backward(self._spread, self._back, self._images[2:], self._kept, as_array(self._forces))
        self._gather.apply(self._forces, self._on_knots)
        return self._turned(self._turn.T, self._on_knots @ self._basis_x)


@kernel
def _forward(
    along_x: Array,
    bands: tuple[tuple[Array, Array], ...],
    rest: tuple[Array, ...],
    images: tuple[Array, ...],
    is_weighing: bool,
    kept: Array,
    out: Array,
) -> None:
    (by_z, from_z), (by_y, from_y), (by_window, from_window) = bands
    of_plane, in_plane, held = rest
    image, coverage, fixed, weight = images
    for block in prange(_BLOCKS):
        _forward_planes(
            np.int64(block),
            along_x,
            ((by_z, from_z), (by_y, from_y), (by_window, from_window)),
            (of_plane, in_plane, held),
            (image, coverage, fixed, weight),
            is_weighing,
            kept,
            out,
        )


@helper
def _planes_of(block: int, count: int) -> range:
    return range(block * count // _BLOCKS, (block + 1) * count // _BLOCKS)


@helper
def _forward_planes(
    block: int,
    along_x: Array,
    bands: tuple[tuple[Array, Array], ...],
    rest: tuple[Array, ...],
    images: tuple[Array, ...],
    is_weighing: bool,
    kept: Array,
    out: Array,
) -> None:
    (of_plane, in_plane, held), (image, coverage, fixed, weight) = rest, images
    height, width, (cell, work) = len(bands[1][0]), along_x.shape[3], scratch()
    rows = np.empty(along_x.shape[2:], np.float32)
    # It holds the voxel indices, and then the three products.
    plane = np.empty((3, height, width), np.float32)
    flat = plane.reshape(3, -1)
    for k in _planes_of(block, len(fixed)):
        for a in range(3):
            mix(along_x[a].reshape(along_x.shape[1], -1), bands[0], k, k + 1, rows.reshape(1, -1))
            mix(rows, bands[1], 0, height, plane[a])
        for start in range(0, height * width, CHUNK):
            part = slice(start, start + CHUNK)
            for a in range(3):
                add(flat[a, part], in_plane[a, part], of_plane[a, k])
                if len(held):
                    add(flat[a, part], held[a, k, part], _ZERO)
            z, y, x = flat[0, part], flat[1, part], flat[2, part]
            own, share, value = fixed[k, part], weight[k, part], kept[0, k, part]
            locate(z, y, x, image.shape, cell, work)
            if not is_weighing:
                blend(
                    image, cell, work, value, kept[1, k, part], kept[2, k, part], kept[3, k, part]
                )
                for i in range(len(z)):
                    weighted = share[i] * value[i]
                    z[i], y[i], x[i] = weighted, weighted * value[i], weighted * own[i]
                continue
            if len(coverage):
                blend(coverage[0], cell, work, value, z, y, x)
                for i in range(len(z)):
                    share[i] *= min(max(_SLOPE * value[i] - _OFFSET, _ZERO), _ONE)
            for i in range(len(z)):
                share[i] = counted = share[i] * work[WITHIN, i]
                z[i], y[i], x[i] = counted, counted * own[i], counted * own[i] * own[i]
        for a in range(3):
            mix(plane[a], bands[2], 0, out.shape[2], out[a, k])


@kernel
def _backward(
    terms: Array,
    bands: tuple[tuple[Array, Array], ...],
    images: tuple[Array, ...],
    kept: Array,
    out: Array,
) -> None:
    (by_z, from_z), (by_y, from_y), (by_knot, from_knot) = bands
    fixed, weight = images
    for block in prange(_BLOCKS):
        bundled = (by_z, from_z), (by_y, from_y), (by_knot, from_knot)
        _backward_planes(np.int64(block), terms, bundled, fixed, weight, kept, out)


@helper
def _backward_planes(
    block: int,
    terms: Array,
    bands: tuple[tuple[Array, Array], ...],
    fixed: Array,
    weight: Array,
    kept: Array,
    out: Array,
) -> None:
    height, rows = len(bands[1][0]), np.empty(terms.shape[2:], np.float32)
    plane = np.empty((3, height, terms.shape[3]), np.float32)
    flat = plane.reshape(3, -1)
    z, y, x = flat[0], flat[1], flat[2]
    for k in _planes_of(block, len(fixed)):
        for a in range(3):
            mix(terms[a].reshape(terms.shape[1], -1), bands[0], k, k + 1, rows.reshape(1, -1))
            mix(rows, bands[1], 0, height, plane[a])
        own, share, value = fixed[k], weight[k], kept[0, k]
        by_z, by_y, by_x = kept[1, k], kept[2, k], kept[3, k]
        for i in range(len(z)):
            force = (z[i] + y[i] * value[i] - x[i] * own[i]) * share[i]
            z[i], y[i], x[i] = force * by_z[i], force * by_y[i], force * by_x[i]
        for a in range(3):
            mix(plane[a], bands[2], 0, out.shape[2], out[a, k])
