"""Gathering what the images alone say about a transform."""

import contextlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from adagradreg.core import transforms
from adagradreg.core.errors import RegistrationError
from adagradreg.core.evidence import MAP_NAMES, Evidence, Jacobian, Maps
from adagradreg.core.geometry import Array, Box, Grid, transformed
from adagradreg.core.guidance import Guidance
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import Settings
from adagradreg.core.verdict import WELL_MATCHED
from adagradreg.numerics import separable
from adagradreg.numerics.device import as_array, on_device, with_fallback
from adagradreg.numerics.isolation import isolated
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.sampler import make_sampler
from adagradreg.numerics.volume import Volume, trust
from adagradreg.quality import change, doubt, likeness
from adagradreg.registration.pair import Pair
from adagradreg.registration.sampled_mapping import mapping_of

_VOXELS_ACROSS = 68
# The pyramid has these levels already.
_BASE_VOXELS = (1, 1.4, 2, 2.8, 4)
_MIRROR_BELOW = 0.6


@dataclass(frozen=True)
class Sketch:
    """Both images at the voxel size of the check: small enough for a result to keep."""

    fixed: Volume
    whole_fixed: Volume
    moving: Volume
    voxel_mm: float
    fixed_to_lps: Array
    moving_to_lps: Array
    start_score: float | None

    @classmethod
    @isolated()
    def of(cls, pair: Pair) -> Self:
        wanted_mm = pair.fixed_levels.finest.lattice.box.side_mm / _VOXELS_ACROSS
        voxel_mm = min(
            (size * pair.base_mm for size in _BASE_VOXELS),
            key=lambda mm: abs(np.log(mm / wanted_mm)),
        )

        def levels(device: torch.device) -> list[Volume]:
            return [
                side.to(device).at(voxel_mm) for side in (pair.fixed_levels, pair.moving_levels)
            ]

        is_on_host = pair.whole_fixed.values.device.type == "cpu"
        fixed, moving = with_fallback(levels, "cpu" if is_on_host else "auto")[0]
        frames = pair.fixed.frame_to_lps, pair.moving.frame_to_lps
        return cls(fixed, pair.whole_fixed, moving, voxel_mm, *frames, pair.start_score)


@on_device
def sketch_for(
    device: torch.device,
    fixed: sitk.Image,
    moving: sitk.Image,
    transform: sitk.Transform,
    settings: Settings,
    guidance: Guidance,
) -> Sketch:
    """Prepare images that no run has left behind."""
    placed = replace(guidance, initial=transform)
    pair = Pair.prepare(fixed, moving, settings, placed, device, Monitor())
    linear_lps = transforms.linear_part(transform, pair.fixed.grid)
    # With no overlap at all, the whole image is found to be unconfirmed.
    with contextlib.suppress(RegistrationError):
        pair.crop_to_overlap(
            np.linalg.inv(pair.moving.frame_to_lps) @ linear_lps @ pair.fixed.frame_to_lps
        )
    return Sketch.of(pair)


@on_device
def inspect(
    device: torch.device, sketch: Sketch, transform: sitk.Transform, fixed: Grid
) -> Evidence:
    moved = {name: getattr(sketch, name).to(device) for name in ("fixed", "whole_fixed", "moving")}
    sketch = replace(sketch, **moved)
    lattice, moving = sketch.fixed.lattice, sketch.moving
    mapping = mapping_of(transform, sketch.fixed.values, fixed)
    pose = np.linalg.inv(sketch.moving_to_lps) @ mapping.linear_lps @ sketch.fixed_to_lps
    to_index, field = moving.lattice.mm_to_index @ pose, mapping.field(lattice, sketch.fixed_to_lps)
    sampler = make_sampler(moving.values, lattice.axes_mm(), to_index, False)
    warped, inside = sampler.sample(field)
    pair, weight = torch.cat([sketch.fixed.values, warped]), sketch.fixed.weight() * inside
    if moving.coverage is not None:
        weight *= trust(
            make_sampler(moving.coverage, lattice.axes_mm(), to_index, False).sample(field)[0]
        )

    matches = doubt.match_blocks(pair, weight)
    determinants = mapping.determinant_map(lattice, sketch.fixed_to_lps)[None]
    logs = (determinants / float(np.linalg.det(mapping.linear_lps))).clamp_(min=0.01).log_()
    seen, *moments = doubt.block_means(torch.cat([weight, weight * logs, weight * logs * logs]))
    maps = {
        "seen": seen,
        "doubt_mm": matches.doubt_voxels * sketch.voxel_mm,
        "gain": matches.gain,
        "correlation": matches.correlation,
        "change": torch.zeros_like(seen),
        "log_jacobian": moments[0] / seen.clamp(min=1e-6),
        "log_jacobian_squared": moments[1] / seen.clamp(min=1e-6),
        "round_trip_mm": torch.full_like(seen, torch.nan),
    }
    if matches.one_contrast:
        smoothed = separable.smoothing(field, change.FIELD_SIGMA_VOXELS)(field)
        stiffly = torch.cat([sketch.fixed.values, sampler.sample(smoothed)[0]])
        maps["change"] = change.find_change(stiffly, weight, logs, seen.shape)

    alike = mirror_gain = None
    if not matches.correlation.nanmean() >= WELL_MATCHED:
        alike = likeness.descriptor_correlation(pair, weight, lattice)
        if alike < _MIRROR_BELOW:
            mirror_gain = likeness.mirror_gain(sketch.whole_fixed, moving, pose, sketch.start_score)

    spacing_mm = lattice.spacing_mm * doubt.BLOCK_VOXELS
    first_mm = (lattice.box.low_mm + spacing_mm / 2) * [not sketch.fixed.is_flat, 1, 1]
    blocks = Lattice(first_mm, spacing_mm, tuple(seen.shape))
    # Half precision keeps a saved scene small, and a saved verdict exactly as it was.
    values = as_array(torch.stack([maps[name] for name in MAP_NAMES])).astype(np.float16)
    return Evidence(
        Maps(blocks.as_grid(sketch.fixed_to_lps), values),
        sketch.voxel_mm,
        matches.one_contrast,
        _overlap(sketch.whole_fixed.lattice.box, moving.lattice.box, pose),
        _range_of(determinants, weight),
        alike,
        mirror_gain,
    )


def _range_of(determinants: Tensor, weight: Tensor) -> Jacobian:
    shown = weight > 0.5
    if not shown.any():
        shown = ~shown
    return Jacobian(
        float(determinants.where(shown, torch.inf).min()),
        float(determinants.where(shown, -torch.inf).max()),
        float(((determinants <= 0) & shown).sum() / shown.sum()),
    )


def _overlap(fixed: Box, moving: Box, pose: Array) -> float:
    shares = []
    for own, other, matrix in [(fixed, moving, pose), (moving, fixed, np.linalg.inv(pose))]:
        samples = Lattice.filling(own, own.extent_mm / 16).points(torch.empty(0))
        points = transformed(matrix, as_array(samples).T)
        shares.append(other.holds(points).mean())
    return float(max(shares))
