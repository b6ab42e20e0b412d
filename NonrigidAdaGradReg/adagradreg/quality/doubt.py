"""Block matching between the fixed and the warped image: the shift that is still to be found."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from adagradreg.numerics import separable

BLOCK_VOXELS = 3
_REACH_VOXELS = 2
_DETAIL_SIGMA_VOXELS = 1.5
_VARIANCE_FLOOR = 1e-4
# A block's neighbours have a say, or 27 voxels would often match elsewhere by chance.
_NEIGHBOUR_SIGMA_BLOCKS = 0.6
# Along an edge every shift fits as well, so the shortest must win.
_COST_PER_VOXEL = 0.01
_CONVINCING_GAIN = 0.1
_MIN_ENERGY, _ENERGY_FLOOR = 0.25, 0.05
_ONE_CONTRAST = 0.95


@dataclass(frozen=True)
class Matches:
    """One value a block; NaN where either image has too little structure."""

    doubt_voxels: Tensor
    """The length of the best shift, shortened where it is barely better than none."""
    gain: Tensor
    correlation: Tensor
    one_contrast: bool


def block_means(values: Tensor) -> Tensor:
    """Of (C, Z, Y, X) values. The last blocks are filled up with zeros."""
    rows = [
        torch.eye(-(-n // BLOCK_VOXELS)).repeat_interleave(BLOCK_VOXELS, 1)[:, :n] / BLOCK_VOXELS
        for n in values.shape[1:]
    ]
    return separable.apply(values, [matrix.to(values) for matrix in rows])


def match_blocks(pair: Tensor, weight: Tensor) -> Matches:
    """`pair` holds the fixed and the warped values, and `weight` says where both are valid."""
    detail = _detail(pair, weight, _VARIANCE_FLOOR)
    products = block_means(detail[:1] * detail[1:])
    one_contrast = bool(
        (products * products.abs()).sum() >= _ONE_CONTRAST * products.square().sum()
    )
    if not one_contrast:
        # Two contrasts still share their edges.
        edges = torch.stack(torch.gradient(pair, dim=(1, 2, 3))).square_().sum(dim=0).sqrt_()
        inner = -functional.max_pool3d(-weight, 3, 1, 1)
        detail = _detail(edges, inner, _VARIANCE_FLOOR / 4)

    energy = block_means(detail * detail)
    around = separable.smoothing(energy, _NEIGHBOUR_SIGMA_BLOCKS)
    energy = around(energy)
    scores = around(_cross_products(detail)).div_((energy[0] * energy[1]).sqrt_() + _ENERGY_FLOOR)
    steps = torch.arange(-_REACH_VOXELS, _REACH_VOXELS + 1).to(pair)
    lengths = torch.cartesian_prod(steps, steps, steps).norm(dim=1)
    best, chosen = scores.sub_(_COST_PER_VOXEL * lengths.view(-1, 1, 1, 1)).max(dim=0)
    unmoved = scores[len(scores) // 2]
    gain = best - unmoved
    doubt = lengths[chosen] * (gain / _CONVINCING_GAIN).clamp_(max=1)
    unknown = energy.amin(dim=0) < _MIN_ENERGY
    doubt, gain = (
        doubt.masked_fill(unknown, torch.nan),
        around(gain.masked_fill(unknown, 0)[None])[0],
    )
    return Matches(
        doubt,
        gain.masked_fill(unknown, torch.nan),
        unmoved.masked_fill(unknown, torch.nan),
        one_contrast,
    )


def _detail(pair: Tensor, weight: Tensor, floor: float) -> Tensor:
    """Return each image less its local mean, over its local SD."""
    smooth = separable.smoothing(pair, _DETAIL_SIGMA_VOXELS)
    mass = smooth(weight).clamp_(min=1e-3)
    centred = pair - smooth(pair * weight).div_(mass)
    weighted = centred * weight
    return weighted.mul_(smooth(centred.mul_(weighted)).div_(mass).add_(floor).rsqrt_())


def _cross_products(detail: Tensor) -> Tensor:
    """Return each block's mean product of fixed and shifted warped values: (shifts, *blocks)."""
    size, reach = BLOCK_VOXELS, _REACH_VOXELS
    padding = [side for n in reversed(detail.shape[1:]) for side in (0, -n % size)]
    fixed, warped = functional.pad(detail, padding)
    warped = functional.pad(warped, [reach] * 6)
    for axis in range(3):
        fixed, warped = fixed.unfold(axis, size, size), warped.unfold(axis, size + 2 * reach, size)
    # With the blocks along the fastest axis, every product below runs over long rows.
    blocks = fixed.shape[:3]
    fixed, warped = (v.permute(3, 4, 5, 0, 1, 2).flatten(3).contiguous() for v in (fixed, warped))
    span = 2 * reach + 1
    total = fixed.new_zeros(span, span, span, blocks.numel())
    for z, y, x in torch.cartesian_prod(*[torch.arange(size)] * 3).tolist():
        total.addcmul_(fixed[z, y, x], warped[z : z + span, y : y + span, x : x + span])
    return total.view(-1, *blocks).div_(size**3)
