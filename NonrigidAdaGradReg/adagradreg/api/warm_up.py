"""Paying for imports and kernels before a run that someone waits for, or times."""

import SimpleITK as sitk

from adagradreg.api.register import register


def warm_up(device: str = "auto") -> str:
    """Register a small blob, and return the device that did it."""
    blob = sitk.GaussianSource(sitk.sitkFloat32, [40] * 3, [6, 8, 10], [20] * 3)
    result = register(blob, blob, quality="fast", device=device)
    result.warp(blob)
    result.judge()
    return result.record.device
