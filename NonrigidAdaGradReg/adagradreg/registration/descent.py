"""The optimizer's loop on one level, with early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from adagradreg.core import catalog
from adagradreg.core.errors import RegistrationError
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import Settings
from adagradreg.numerics.optimizers.base import Optimizer
from adagradreg.numerics.problem import Problem
from adagradreg.registration.schedule import Level

_READ_EVERY = 5
_SAMPLED_ITERATIONS = 2
# A share of the level's whole range of losses, so that their scale does not matter.
_MIN_CHANGE = 0.002


@dataclass
class Descent:
    losses: list[float]
    gains: list[float]
    estimation_seconds: float


def descend(
    problem: Problem,
    parameters: Tensor,
    level: Level,
    settings: Settings,
    monitor: Monitor,
    after_step: Callable[[Tensor], None] | None = None,
) -> Descent:
    """Improve the parameters in place."""
    rule: type[Optimizer] = catalog.OPTIMIZERS[settings.optimizer].load()
    delta_mm = settings.delta * level.delta_share * level.voxel_mm
    optimizer = rule(parameters, delta_mm, level.step, settings)
    # The losses of different samples cannot be compared.
    may_stop = settings.early_stopping and not problem.is_sampled
    patient = may_stop and level.patience is not None
    if problem.is_sampled and settings.recipe == "auto" and not settings.iterations:
        # Such steps are cheap, and noisy.
        level = replace(level, iterations=_SAMPLED_ITERATIONS * level.iterations)
    best, losses, gains = parameters, list[float](), list[float]()
    while len(losses) < level.iterations:
        block, before = [], parameters.clone() if patient else parameters
        for done in range(
            len(losses), min(len(losses) + (1 if patient else _READ_EVERY), level.iterations)
        ):
            monitor.advance(done / level.iterations)
            problem.draw()
            block += [optimizer.step(parameters, problem) / problem.scale, optimizer.gain]
            if after_step is not None:
                after_step(parameters)
        # Reading a loss makes the host wait for a GPU, so it is done once for several steps.
        numbers = torch.stack(block).tolist()
        latest = numbers[::2]
        losses += latest
        gains += numbers[1::2]
        if not all(map(math.isfinite, numbers)):
            raise RegistrationError(
                "The loss is not finite; lower the steps, or check the images for damage."
            )
        if patient:
            waited = len(losses) - 1 - losses.index(min(losses))
            best = before if waited == 0 else best
            if waited > (level.patience or 0):
                parameters.copy_(best)
                break
        elif may_stop and max(latest) - min(latest) <= _MIN_CHANGE * (max(losses) - min(losses)):
            break
    return Descent(losses, gains, optimizer.estimation_seconds)
