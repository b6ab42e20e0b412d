"""From a user's image to the finest level of its pyramid."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Box, Grid, affine, nearest_rotation, transformed
from adagradreg.core.intensities import Intensities, grey
from adagradreg.core.parcels import Spline
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import Settings
from adagradreg.core.structures import Structure
from adagradreg.files.structures import painted
from adagradreg.numerics import separable
from adagradreg.numerics.deformation import turned
from adagradreg.numerics.device import as_array, as_tensor, new_buffer
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.volume import MIN_COVERAGE, Volume, shrinking
from adagradreg.registration.padding import Padding

_SLAB_VOXELS = 1_000_000
_BODY_CONTRAST = 0.1
_BODY_MARGIN = 0.03
_PARALLEL = 0.87


class Scan:
    """An image in its own frame: millimetres along the voxel axes that lie nearest to S, P, L.

    However the same voxels are flipped or permuted in the file, the frame is the same.
    """

    def __init__(
        self,
        image: sitk.Image,
        settings: Settings,
        window: tuple[float, float] | None = None,
        mask: Sequence[Structure] = (),
        thickness_mm: float = 0,
        scale: float = 1,
    ) -> None:
        """A single slice becomes a slab of this thickness, and two equal voxels.

        One millimetre of the frame is `scale` in the header, so that both frames have one unit.
        """
        self._image = image  # Owns the memory that `_voxels` looks at.
        self.grid = Grid.of(image)
        self._voxels, spacing_mm, self.frame_to_lps = _upright(image)
        spacing_mm /= scale
        self.frame_to_lps[:3, :3] *= scale
        self.is_flat = self.grid.is_flat
        if self.is_flat:
            self._voxels, spacing_mm[0] = self._voxels.repeat(2, axis=0), thickness_mm / 2
        # A descent amplifies the last digits, in which Slicer and a file's reader can differ.
        spacing_mm = np.array([float(f"{mm:.9g}") for mm in spacing_mm])
        self.lattice = Lattice.centred(np.zeros(3), spacing_mm, np.array(self._voxels.shape))
        self.intensities = Intensities.of(self._voxels)
        self._window = window or self.intensities.window(settings.window_low, settings.window_high)
        self._padding = Padding.find(self.intensities.is_blank(self._voxels), self.is_flat)
        self.mask, self._whole_body = mask, self.lattice.slices(self._body_box())
        self._body = self.lattice.slices(self._mask_box()) if mask else self._whole_body
        self.body = self.lattice.part(self._body).box

    def header_to(self, other: "Scan") -> Array:
        """Return the pose from this frame to the other's, as the headers have it; rounded too."""
        pose = (np.linalg.inv(other.frame_to_lps) @ self.frame_to_lps).round(9) + 0.0
        if self.is_flat:
            if abs(pose[0, 0]) < _PARALLEL:
                raise InputError("The two slices lie in different planes; give parallel ones.")
            pose[1:3, 1:3] = nearest_rotation(pose[1:3, 1:3])
            pose[0], pose[1:3, 0] = [np.sign(pose[0, 0]), 0, 0, 0], 0
        return np.asarray(pose)

    def _normalised(self, voxels: Array, device: torch.device | None = None) -> Tensor:
        low, high = self._window
        if voxels.dtype.itemsize > 4:
            # Small differences on a large offset would be lost in float32.
            voxels, low, high = voxels - low, 0, high - low
        values = as_tensor(voxels.astype(np.float32, order="C")).to(device)
        values.sub_(low).mul_(1 / (high - low))
        return (
            values.nan_to_num_(0).clamp_(0, 1) if voxels.dtype.kind == "f" else values.clamp_(0, 1)
        )

    def _body_box(self) -> Box:
        """Return the box around all that differs from the background, with a margin."""
        strides = [max(1, length // 64) for length in self.lattice.shape]
        index = tuple(slice(None, None, stride) for stride in strides)
        background = self._normalised(np.array([self.intensities.background]))
        body = (self._normalised(self._voxels[index]) - background).abs() > _BODY_CONTRAST
        if self._padding is not None:
            body &= as_tensor(self._padding.covered(index))
        if not body.any():
            return self.lattice.box
        ends = []
        for axis, (axis_mm, stride) in enumerate(zip(self.lattice.axes_mm(), strides, strict=True)):
            counts = body.sum(dim=[a for a in range(3) if a != axis])
            occupied_mm = axis_mm[::stride][counts > 0.01 * counts.max()]
            ends.append([float(occupied_mm[0]), float(occupied_mm[-1])])
        box = Box(*np.transpose(ends)).grown(self.lattice.spacing_mm * strides)
        return box.grown(_BODY_MARGIN * box.side_mm)

    def _mask_box(self) -> Box:
        corners_lps = np.vstack([structure.grid.corners_lps() for structure in self.mask])
        box = Box.around(transformed(np.linalg.inv(self.frame_to_lps), corners_lps))
        return box.grown(_BODY_MARGIN * box.side_mm + self.lattice.spacing_mm)

    def volume(self, voxel_mm: float | Array, device: torch.device, monitor: Monitor) -> Volume:
        """Return the body, normalised and shrunk. What the mask leaves out counts as padding."""
        volume = self._shrunk(self._body, voxel_mm, device, monitor)
        if not self.mask:
            return volume
        points = volume.lattice
        if self.is_flat:
            points = replace(
                points, first_mm=points.first_mm * [0, 1, 1], shape=(1, *points.shape[1:])
            )
        inside = painted(self.mask, points.as_grid(self.frame_to_lps)).repeat(1 + self.is_flat, 0)
        coverage = as_tensor(inside.view(np.uint8))[None].to(volume.values)
        if volume.coverage is not None:
            coverage *= volume.coverage
        return replace(volume, coverage=coverage.clamp_(min=MIN_COVERAGE))

    def overview(self, voxels_across: int, device: torch.device, monitor: Monitor) -> Volume:
        """Return the whole body, whatever the mask, in few voxels."""
        voxel_mm = self.lattice.part(self._whole_body).box.side_mm / voxels_across
        return self._shrunk(self._whole_body, voxel_mm, device, monitor)

    def _shrunk(
        self,
        cut: tuple[slice, ...],
        voxel_mm: float | Array,
        device: torch.device,
        monitor: Monitor,
    ) -> Volume:
        """Slabs keep a large scan out of float32."""
        source = self.lattice.part(cut)
        lattice, (across, *within) = shrinking(source, voxel_mm, torch.empty(0, device=device))
        channels, body_z, like = (
            1 + (self._padding is not None),
            cut[0],
            torch.empty(0, device=device),
        )
        thickness = max(2, _SLAB_VOXELS // (source.shape[1] * source.shape[2]))
        in_plane = separable.Filter([None, *within])
        stack = new_buffer(like, channels, source.shape[0], *lattice.shape[1:])
        for start in range(body_z.start, body_z.stop, thickness):
            monitor.check()
            index = (slice(start, min(start + thickness, body_z.stop)), *cut[1:])
            slabs = [self._normalised(self._voxels[index], device)]
            if self._padding is not None:
                covered = as_tensor(self._padding.covered(index).view(np.uint8)).to(device)
                slabs.append(covered.float().clamp_(min=MIN_COVERAGE))
                slabs[0] *= slabs[1]
            for slab, whole in zip(slabs, stack[:, start - body_z.start :], strict=True):
                whole[: len(slab)] = in_plane(slab[None])[0]
        stack = separable.apply(stack, [across, None, None])
        if self._padding is None:
            return Volume(stack, None, lattice, self.is_flat)
        return Volume(stack[:1].div_(stack[1:]), stack[1:], lattice, self.is_flat)

    def spline_in_lps(self, coefficients: Tensor, knots: Lattice) -> Spline:
        """Return a spline of this frame in LPS, with its knots along the image's own axes."""
        order, flipped = self._own_axes()
        first_mm = knots.first_mm + flipped * knots.spacing_mm * (np.array(knots.shape) - 1)
        vectors = turned(self.frame_to_lps, coefficients.cpu().double())
        vectors = vectors.flip((np.flatnonzero(flipped) + 1).tolist()).permute(0, *(order + 1))
        grid = Grid(
            tuple(vectors.shape[1:])[::-1],
            tuple(knots.spacing_mm[order[::-1]].tolist()),
            tuple(transformed(self.frame_to_lps, first_mm).tolist()),
            self.grid.direction,
        )
        return Spline(grid, as_array(vectors.contiguous()))

    def spline_in_frame(self, spline: Spline) -> tuple[Tensor, Lattice]:
        """Undo `spline_in_lps`."""
        order, flipped = self._own_axes()
        from_lps, back = np.linalg.inv(self.frame_to_lps), np.argsort(order)
        vectors = turned(from_lps, as_tensor(spline.coefficients_lps))
        vectors = vectors.permute(0, *(back + 1)).flip((np.flatnonzero(flipped) + 1).tolist())
        spacing_mm, shape = np.array(spline.knots.spacing[::-1])[back], np.array(vectors.shape[1:])
        centre_mm = transformed(from_lps, spline.knots.corners_lps().mean(axis=0))
        return vectors.contiguous(), Lattice.centred(centre_mm, spacing_mm, shape)

    def _own_axes(self) -> tuple[Array, Array]:
        """Return the frame's axis for each of the image's, and which of the frame's run back."""
        own_axes = np.linalg.solve(self.frame_to_lps[:3, :3], self.grid.axes_lps).round()
        return np.abs(own_axes).argmax(axis=0), own_axes.sum(axis=1) < 0


def _upright(image: sitk.Image) -> tuple[Array, Array, Array]:
    """Return a view of the voxels along S, P, L, their spacing, and the frame's matrix to LPS."""
    grid = Grid.of(image)
    likeness, order = np.abs(grid.axes_lps[::-1]), np.zeros(3, int)
    for _ in range(3):
        world, own = np.unravel_index(likeness.argmax(), (3, 3))
        order[world] = own
        likeness[world, :] = likeness[:, own] = -1
    signs = np.where(grid.axes_lps[::-1][range(3), order] < 0, -1, 1)
    if grid.is_flat:
        first = -int(np.argmin(np.array(grid.size[::-1])[order]))
        order, signs = np.roll(order, first), np.roll(signs, first)
    voxels = grey(sitk.GetArrayViewFromImage(image)).transpose(order)
    centre_lps = grid.array_index_to_lps @ [*(np.array(grid.size[::-1]) - 1) / 2, 1]
    return (
        np.flip(voxels, tuple(np.flatnonzero(signs < 0))),
        np.array(grid.spacing[::-1])[order],
        affine(grid.axes_lps[:, order] * signs, centre_lps[:3]),
    )
