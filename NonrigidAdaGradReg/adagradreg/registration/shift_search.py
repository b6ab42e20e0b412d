"""The best shifts between two descriptor volumes, from one masked FFT correlation."""

import numpy as np
import torch
from scipy.fft import next_fast_len

from adagradreg.core.geometry import Array
from adagradreg.numerics.device import as_array
from adagradreg.numerics.volume import Volume


def best_shifts_mm(fixed: Volume, moving: Volume, count: int) -> list[Array]:
    """Return the highest peaks of correlation times the root of the overlap.

    Both volumes must have the same axes and spacing.
    """
    own, other = np.array(fixed.lattice.shape), np.array(moving.lattice.shape)
    size = [next_fast_len(int(n), real=True) for n in own + other - 1]
    spectra = []
    for volume in (fixed, moving):
        weight = volume.weight()
        mean = (volume.values * weight).sum(dim=(1, 2, 3), keepdim=True) / (weight.sum() + 1e-9)
        centred = volume.values - mean
        weighted = centred * weight
        energy = (weighted * centred).sum(dim=0, keepdim=True)
        spectra.append(torch.fft.rfftn(torch.cat([weight, energy, weighted]), size))
    a, b = spectra[0].conj(), spectra[1]
    products = torch.stack([a[0] * b[0], a[1] * b[0], a[0] * b[1], (a[2:] * b[2:]).sum(dim=0)])
    overlap, own_energy, other_energy, cross = torch.fft.irfftn(products, size)
    # The floor keeps rounding noise, in nearly empty overlaps, from becoming a peak.
    spread = (own_energy.clamp(min=0) * other_energy.clamp(min=0)).sqrt()
    score = as_array(cross / (spread + 0.01 * spread.max() + 1e-12) * overlap.clamp(min=0).sqrt())
    shifts = []
    for _ in range(count):
        peak = np.array(np.unravel_index(score.argmax(), size))
        score[
            np.ix_(*[(p + np.arange(-2, 3)) % n for p, n in zip(peak, size, strict=True)])
        ] = -np.inf
        offset_voxels = np.where(peak < other, peak, peak - size)
        shifts.append(
            moving.lattice.first_mm
            - fixed.lattice.first_mm
            + offset_voxels * fixed.lattice.spacing_mm
        )
    return shifts
