"""Resampling an image through a transform, onto any grid."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core.geometry import Array, Grid
from adagradreg.numerics.device import as_array, as_tensor, on_device
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.sampler import make_sampler
from adagradreg.registration.mapping import Mapping, slabs
from adagradreg.registration.sampled_mapping import mapping_of


@on_device
def warp(
    device: torch.device,
    image: sitk.Image,
    transform: sitk.Transform,
    grid: Grid,
    *,
    labels: bool,
    background: Array | float = 0,
    backward: bool = False,
) -> sitk.Image:
    """Interpolate linearly, or for labels take the nearest voxel. The pixel type is kept.

    `backward` takes an image of the fixed space to the moving space.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    # float32 holds every 16-bit integer exactly, but no wider type.
    wide = labels or not np.can_cast(voxels.dtype, np.float32)
    like = torch.empty(0, dtype=torch.float64 if wide else torch.float32, device=device)
    mapping = mapping_of(transform, like, grid)
    if labels:
        warped = nearest_through(mapping, image, grid, backward, background)
    else:
        planes = np.moveaxis(_channels(image), 3, 0)
        # Interpolation needs two voxels along each axis.
        planes = np.broadcast_to(planes, np.maximum(planes.shape, (1, 2, 2, 2)))
        fill = like.new_tensor(np.ravel(background).tolist()).view(-1, 1, 1, 1)
        source = as_tensor(planes.astype(np.float64 if wide else np.float32, order="C")).to(like)
        warped = np.empty((*grid.size[::-1], len(planes)), voxels.dtype)
        for cut, slab, field, to_index in _fields(mapping, image, grid, backward):
            sampler = make_sampler(source, slab.axes_mm(), to_index, with_slopes=False)
            values, inside = sampler.sample(field)
            torch.where(inside, values, fill, out=values)
            values = values if voxels.dtype.kind == "f" else values.round_()
            warped[cut] = as_array(values.permute(1, 2, 3, 0))
    is_vector = warped.shape[3] > 1
    return grid.place(sitk.GetImageFromArray(warped if is_vector else warped[..., 0], is_vector))


def nearest_through(
    mapping: Mapping,
    image: sitk.Image,
    grid: Grid,
    backward: bool = False,
    outside: Array | float = 0,
) -> Array:
    """Return the nearest voxel at each point of the grid: (Z, Y, X, C)."""
    labels = _channels(image)
    warped = np.empty((*grid.size[::-1], labels.shape[3]), labels.dtype)
    for cut, slab, field, to_index in _fields(mapping, image, grid, backward):
        warped[cut] = _nearest(labels, slab, field, to_index, outside)
    return warped


def _channels(image: sitk.Image) -> Array:
    return np.asarray(sitk.GetArrayViewFromImage(image)).reshape(*image.GetSize()[::-1], -1)


def _fields(
    mapping: Mapping, image: sitk.Image, grid: Grid, backward: bool
) -> Iterator[tuple[slice, Lattice, Tensor, Array]]:
    """Yield each slab of the grid, its displacement, and the matrix on to the image's voxels."""
    linear_lps = np.linalg.inv(mapping.linear_lps) if backward else mapping.linear_lps
    field_on = mapping.backward_field if backward else mapping.field
    to_index = np.linalg.inv(Grid.of(image).array_index_to_lps) @ linear_lps @ grid.frame_to_lps
    for cut, slab in slabs(grid):
        yield cut, slab, field_on(slab, grid.frame_to_lps), to_index


def _nearest(
    labels: Array, points: Lattice, field: Tensor, to_index: Array, outside: Array | float
) -> Array:
    index = points.points(field, to_index).addmm_(
        as_tensor(to_index[:3, :3]).to(field), field.flatten(1)
    )
    z, y, x = index.add_(0.5).floor_().int()
    depth, height, width, _ = labels.shape
    inside = (z >= 0) & (z < depth) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
    flat = as_array(z.mul_(height).add_(y).mul_(width).add_(x).mul_(inside))
    found = labels.reshape(-1, labels.shape[3]).take(flat, axis=0)
    found[as_array(inside.byte()) == 0] = np.round(outside)
    return found.reshape(*points.shape, -1)
