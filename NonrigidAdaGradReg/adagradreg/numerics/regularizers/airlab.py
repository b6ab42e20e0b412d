"""Diffusion at the scale of AirLab's DiffusionRegulariser, to which AboArab's weights refer."""

import torch
from torch import Tensor

from adagradreg.core.geometry import Array, Box
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.regularizers.diffusion import TYPICAL_SLOPE, Diffusion


class NormalisedDiffusion(Diffusion):
    """The mean, over voxels and components, of the squared change from voxel to voxel times the
    voxel's size, for a displacement in units of half the image. Knots stand in for voxels."""

    def __init__(
        self, knots: Lattice, region: Box, weight: float, voxel_mm: Array, unit_mm: Tensor
    ) -> None:
        super().__init__(knots, region, weight * 2 * TYPICAL_SLOPE / 3)
        self._spacing_mm = (knots.spacing_mm / voxel_mm**1.5).tolist()
        self._unit_mm = unit_mm

    def __call__(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = super().__call__(coefficients / self._unit_mm)
        return value, torch.div(gradient, self._unit_mm)
