"""Two scans, prepared for a registration or a check."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import torch

from adagradreg.core import transforms
from adagradreg.core.geometry import Array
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
    ) -> "Pair":
        published = paper(settings.recipe, fixed_image, moving_image)
        window = published.window if published else None
        fixed = Scan(fixed_image, settings, window, guidance.fixed_mask)
        moving = Scan(moving_image, settings, window, guidance.moving_mask)
        base_mm = base_voxel_mm(fixed, moving, settings.quality)
        finest_mm = published.base_mm if published else base_mm
        levels = [Pyramid(s.volume(finest_mm, device, monitor), base_mm) for s in (fixed, moving)]
        whole = levels[0].finest.shrunk(
            min(v.finest.lattice.box.side_mm for v in levels) / FIT_VOXELS_ACROSS
        )
        return cls(fixed, moving, levels[0], levels[1], published, whole)

    def crop_to_overlap(self, pose: Array) -> None:
        fixed = self.fixed_levels.finest
        region = shared_region(fixed, self.moving_levels.finest, pose)
        self.fixed_levels = Pyramid(fixed.cropped(region), self.base_mm)

    @property
    def base_mm(self) -> float:
        return self.fixed_levels.base_mm

    def linear_lps(self, pose: Array) -> Array:
        return np.asarray(self.moving.frame_to_lps @ pose @ np.linalg.inv(self.fixed.frame_to_lps))

    def transform(self, pose: Array, spline: Spline | None) -> sitk.Transform:
        return transforms.compose(self.linear_lps(pose), spline)
