"""Registering one pair of images."""

from typing import Any

import SimpleITK as sitk

from adagradreg.api.result import Result, pair_sources
from adagradreg.core import presets
from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Grid
from adagradreg.core.landmarks import Pairs
from adagradreg.core.progress import CancelCallback, Monitor, ProgressCallback
from adagradreg.files.images import ImageLike, as_registrable
from adagradreg.files.landmarks import LandmarksLike


def register(
    fixed: ImageLike,
    moving: ImageLike,
    *,
    fixed_landmarks: LandmarksLike | None = None,
    moving_landmarks: LandmarksLike | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **settings: Any,
) -> Result:
    """Find the transform that maps points of the fixed image to the moving image.

    The images are SimpleITK images or paths. The landmarks, paths or rows of LPS millimetres,
    only measure the result. `progress` is called with a `Progress`; once `cancel` returns true,
    the run ends with `Cancelled`. Other keywords are settings, such as `preset="lung"`.
    Anything unusable raises `InputError` before the work starts.
    """
    resolved = presets.resolve(**settings)
    fixed, moving, pairs = checked_inputs(fixed, moving, fixed_landmarks, moving_landmarks)

    from adagradreg.registration.pipeline import run

    transform, record = run(fixed, moving, resolved, Monitor(progress, cancel))
    # A copy on write, so that later edits by the caller do not reach the warped image.
    return Result(transform, record, pairs, moving=sitk.Image(moving))


def checked_inputs(
    fixed: ImageLike,
    moving: ImageLike,
    fixed_landmarks: LandmarksLike | None = None,
    moving_landmarks: LandmarksLike | None = None,
) -> tuple[sitk.Image, sitk.Image, Pairs | None]:
    pairs = pair_sources(fixed_landmarks, moving_landmarks)
    fixed, moving = as_registrable(fixed, "fixed image"), as_registrable(moving, "moving image")
    if pairs is not None:
        for role, image, points_lps in [
            ("fixed", fixed, pairs.fixed_lps),
            ("moving", moving, pairs.moving_lps),
        ]:
            if not Grid.of(image).contains(points_lps).any():
                raise InputError(
                    f"Every {role} landmark lies outside the {role} image; check that the list "
                    "belongs to it and is in LPS millimetres, not RAS or voxel indices."
                )
    return fixed, moving, pairs
