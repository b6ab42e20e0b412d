"""Trilinear sampling at displaced points, and its derivative by the displacement."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from adagradreg.core.geometry import Array
from adagradreg.numerics import kernels


class Sampler(Protocol):
    """Reads a (C, Z, Y, X) image at the voxel indices `to_index @ (point + displacement, 1)`.

    As in ITK, the image reaches half a voxel past its outer voxel centres. Points beyond that
    take the value at the border, and feel no force. The next call may reuse what one returns.
    """

    def __init__(self, image: Tensor, axes: Sequence[Tensor], to_index: Array) -> None: ...

    def sample(self, displacement: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values, and a mask of the points that lie inside the image."""

    def pull_back(self, d_values: Tensor) -> Tensor:
        """Turn a gradient by the latest values into a gradient by the displacement."""

    def slopes(self) -> Tensor:
        """In place of `pull_back`, return each channel's own gradient: (C, 3, Z, Y, X)."""


class TorchSampler:
    _BILINEAR, _BORDER = 0, 1

    def __init__(self, image: Tensor, axes: Sequence[Tensor], to_index: Array) -> None:
        # grid_sample wants -1..1 between the image's faces, and the fastest axis first.
        size = torch.tensor(image.shape[1:], dtype=torch.float64)
        to_grid = torch.tensor(to_index[:3].tolist(), dtype=torch.float64) * (2 / size[:, None])
        to_grid[:, 3] += 1 / size - 1
        to_grid = to_grid.flip(0)
        z, y, x = ((a[:, None].double() * to_grid[:, n]).to(image) for n, a in enumerate(axes))
        self._rest = z[:, None, None] + y[:, None] + (x + to_grid[:, 3].to(image))
        self._linear = to_grid[:, :3].to(image)
        # One batch entry per slice, because the CPU kernel is parallel over the batch only.
        self._image = image.expand(len(z), *image.shape)

    def sample(self, displacement: Tensor) -> tuple[Tensor, Tensor]:
        grid = torch.addmm(self._rest.view(-1, 3), displacement.flatten(1).T, self._linear.T)
        self._grid = grid.view_as(self._rest)[:, None]
        self._inside = (self._grid.abs().amax(dim=-1) <= 1).transpose(0, 1)
        values = torch.nn.functional.grid_sample(
            self._image, self._grid, padding_mode="border", align_corners=False
        )
        return values[:, :, 0].transpose(0, 1).contiguous(), self._inside

    def pull_back(self, d_values: Tensor) -> Tensor:
        d_batch = (d_values * self._inside).transpose(0, 1)[:, :, None]
        _, d_grid = torch.ops.aten.grid_sampler_3d_backward(
            d_batch, self._image, self._grid, self._BILINEAR, self._BORDER, False, [False, True]
        )
        return torch.mm(self._linear.T, d_grid.view(-1, 3).T).view(3, *d_values.shape[1:])

    def slopes(self) -> Tensor:
        picks = torch.eye(self._image.shape[1]).to(self._image)[:, :, None, None, None]
        return torch.stack([self.pull_back(p.expand(-1, *self._inside.shape[1:])) for p in picks])


def make_sampler(
    image: Tensor, axes: Sequence[Tensor], to_index: Array, with_slopes: bool = True
) -> Sampler:
    if kernels.can_handle(image):
        from adagradreg.numerics.kernels.sampler import NumbaSampler

        return NumbaSampler(image, axes, to_index, with_slopes)
    return TorchSampler(image, axes, to_index)
