"""AdamP: Adam less its radial part, where the loss seems scale-invariant (Heo et al., 2021)."""

import math

import torch
from torch import Tensor

from adagradreg.numerics.optimizers.adam import EPSILON, Adam

_RIGHT_ANGLE_TOLERANCE = 0.1


class AdamP(Adam):
    def direction(self, gradient: Tensor, parameters: Tensor) -> Tensor:
        plain = direction = super().direction(gradient, parameters)
        if parameters.dim() == 1:
            return plain
        # Tested for the whole tensor, then for each component, which has the last word.
        for rows in (1, len(parameters)):
            g, p, d = (tensor.reshape(rows, -1) for tensor in (gradient, parameters, plain))
            cosine = torch.cosine_similarity(g, p, dim=1, eps=EPSILON).abs().max()
            radial = p / (p.norm(dim=1, keepdim=True) + EPSILON)
            projected = (d - radial * (radial * d).sum(dim=1, keepdim=True)).view_as(plain)
            limit = _RIGHT_ANGLE_TOLERANCE / math.sqrt(p.shape[1])
            direction = torch.where(cosine < limit, projected, direction)
        return direction
