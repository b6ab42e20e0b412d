"""Two scans, prepared for a registration or a check."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import torch

from adagradreg.core import transforms
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.guidance import Guidance
from adagradreg.core.parcels import Spline
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import Settings
from adagradreg.numerics.volume import Volume
from adagradreg.registration.papers import Paper, paper
from adagradreg.registration.pyramid import Pyramid
from adagradreg.registration.scan import Scan
from adagradreg.registration.schedule import base_voxel_mm
from adagradreg.registration.stages import shared_region
from adagradreg.registration.start import FIT_VOXELS_ACROSS


@dataclass
class Pair:
    fixed: Scan
    moving: Scan
    fixed_levels: Pyramid
    moving_levels: Pyramid
    published: Paper | None
    whole_fixed: Volume
    """Coarse, and never cropped to the overlap."""
    uncropped: Pyramid
    start_score: float | None = None
    """How well the best rigid pose matched, if all were searched."""

    @classmethod
    def prepare(
        cls,
        fixed_image: sitk.Image,
        moving_image: sitk.Image,
        settings: Settings,
        guidance: Guidance,
        device: torch.device,
        monitor: Monitor,
        earlier: "Pair | None" = None,
    ) -> "Pair":
        """An `earlier` pair with the same fixed image, settings and mask lends its fixed side."""
        published = paper(settings.recipe, fixed_image, moving_image)
        window = published.window if published else None
        scale = transforms.change_of_unit(guidance.initial, Grid.of(fixed_image))
        thickness_mm = min(_side_of_area_mm(fixed_image), _side_of_area_mm(moving_image) / scale)
        moving = Scan(moving_image, settings, window, guidance.moving_mask, thickness_mm, scale)
        if earlier is None or published or earlier.moving.grid != moving.grid:
            earlier, fixed = (
                None,
                Scan(fixed_image, settings, window, guidance.fixed_mask, thickness_mm),
            )
        else:
            fixed = earlier.fixed
        base_mm = earlier.base_mm if earlier else base_voxel_mm(fixed, moving, settings.quality)

        def pyramid(scan: Scan) -> Pyramid:
            finest_mm = published.base_mm if published else base_mm
            return Pyramid(scan.volume(finest_mm, device, monitor), base_mm)

        uncropped, moving_levels = earlier.uncropped if earlier else pyramid(fixed), pyramid(moving)
        side_mm = min(levels.finest.lattice.box.side_mm for levels in (uncropped, moving_levels))
        whole = (
            earlier.whole_fixed if earlier else uncropped.finest.shrunk(side_mm / FIT_VOXELS_ACROSS)
        )
        return cls(fixed, moving, uncropped, moving_levels, published, whole, uncropped)

    def crop_to_overlap(self, pose: Array) -> None:
        whole = self.uncropped.finest
        region = shared_region(whole, self.moving_levels.finest, pose)
        is_whole = whole.lattice.part(whole.lattice.slices(region)).shape == whole.lattice.shape
        self.fixed_levels = (
            self.uncropped if is_whole else Pyramid(whole.cropped(region), self.base_mm)
        )

    @property
    def base_mm(self) -> float:
        return self.fixed_levels.base_mm

    def linear_lps(self, pose: Array) -> Array:
        return np.asarray(self.moving.frame_to_lps @ pose @ np.linalg.inv(self.fixed.frame_to_lps))

    def transform(self, pose: Array, spline: Spline | None) -> sitk.Transform:
        return transforms.compose(self.linear_lps(pose), spline)


def _side_of_area_mm(image: sitk.Image) -> float:
    """As thick as this, a slice has the size that the schedule would give to a square of it."""
    sides_mm = [n * mm for n, mm in zip(image.GetSize(), image.GetSpacing(), strict=True) if n > 1]
    return float(np.sqrt(sides_mm[0] * sides_mm[-1]))
