"""The optimizer's loop on one level, with early stopping."""

import math

import torch
from torch import Tensor

from adagradreg.core import catalog
from adagradreg.core.errors import RegistrationError
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import Settings
from adagradreg.numerics.optimizers.base import LossAndGradient, Optimizer
from adagradreg.registration.schedule import Level

_READ_EVERY = 5
_MIN_CHANGE = 1e-4


def descend(
    objective: LossAndGradient,
    parameters: Tensor,
    level: Level,
    settings: Settings,
    monitor: Monitor,
) -> list[float]:
    """Improve the parameters in place, and return the losses."""
    optimizer: Optimizer = catalog.OPTIMIZERS[settings.optimizer].load()(
        parameters, level.step_voxels * level.voxel_mm, settings.momentum
    )
    losses: list[float] = []
    while len(losses) < level.iterations:
        block = []
        for done in range(len(losses), min(len(losses) + _READ_EVERY, level.iterations)):
            monitor.advance(done / level.iterations)
            block.append(optimizer.step(parameters, objective))
        # Reading a loss makes the host wait for a GPU, so it is done once for several steps.
        latest = torch.stack(block).tolist()
        losses += latest
        if not all(map(math.isfinite, latest)):
            raise RegistrationError("The loss is not finite; check the images for damaged values.")
        if settings.early_stopping and max(latest) - min(latest) < _MIN_CHANGE:
            break
    return losses
