"""Resampling an image through a transform, onto the fixed grid."""

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.geometry import Array, Grid, affine
from adagradreg.core.intensities import Intensities
from adagradreg.numerics.device import as_array, as_tensor, choose_device
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.sampler import make_sampler
from adagradreg.numerics.spline import SplineModel

_SLAB_VOXELS = 1_000_000


@torch.inference_mode()
def warp(
    image: sitk.Image, transform: sitk.Transform, grid: Grid, labels: bool, device_name: str
) -> sitk.Image:
    """Interpolate linearly, or for labels take the nearest voxel. The pixel type is kept."""
    voxels = sitk.GetArrayViewFromImage(image)
    # float32 holds every 16-bit integer exactly, but no wider type.
    exact_in_float32 = np.can_cast(voxels.dtype, np.float32) and not labels
    like = torch.empty(
        0,
        dtype=torch.float32 if exact_in_float32 else torch.float64,
        device=choose_device(device_name),
    )
    linear_lps, spline = transforms.decompose(transform)
    frame_to_lps = affine(grid.axes_lps, grid.origin)
    to_index = np.linalg.inv(Grid.of(image).array_index_to_lps) @ linear_lps @ frame_to_lps
    points = Lattice(np.zeros(3), np.array(grid.spacing[::-1]), grid.size[::-1])
    if spline is not None:
        to_frame = np.linalg.inv(grid.axes_lps)
        first_mm = to_frame @ np.subtract(spline.knots.origin, grid.origin)
        knots = Lattice(first_mm, np.array(spline.knots.spacing[::-1]), spline.knots.size[::-1])
        coefficients = torch.tensordot(
            as_tensor(to_frame), as_tensor(spline.coefficients_lps), 1
        ).to(like)
    if not labels:
        source = as_tensor(voxels.astype(np.float32 if exact_in_float32 else np.float64)).to(like)[
            None
        ]
        background = Intensities.of(voxels).background

    warped = np.empty(points.shape, voxels.dtype)
    thickness = max(2, _SLAB_VOXELS // warped[0].size)
    for start in range(0, len(warped), thickness):
        cut = slice(start, start + thickness)
        slab = points.part((cut, slice(None), slice(None)))
        if spline is None:
            field = like.new_zeros(3, *slab.shape)
        else:
            field = SplineModel(knots, slab, like).field(coefficients)
        if labels:
            warped[cut] = _nearest(voxels, slab, field, to_index)
        else:
            values, inside = make_sampler(source, slab.axes_mm(), to_index).sample(field)
            values = values.masked_fill_(~inside, background)[0]
            warped[cut] = as_array(values if voxels.dtype.kind == "f" else values.round_())
    return grid.place(sitk.GetImageFromArray(warped))


def _nearest(labels: Array, points: Lattice, field: Tensor, to_index: Array) -> Array:
    moved = field + torch.stack(torch.meshgrid(points.axes_mm(), indexing="ij")).to(field)
    matrix = as_tensor(to_index[:3]).to(field)
    index = torch.addmm(matrix[:, 3:] + 0.5, matrix[:, :3], moved.flatten(1)).floor_().long()
    inside = ((index >= 0) & (index < index.new_tensor(labels.shape)[:, None])).all(dim=0)
    found = labels[tuple(as_array(index * inside))]
    return np.where(as_array(inside.byte()), found, 0).reshape(points.shape)
