"""Whether the linear stage found enough to leave the position that the headers give."""

from dataclasses import replace

import numpy as np

from adagradreg.registration.schedule import Level
from adagradreg.registration.stages import Alignment, Stages

# Before a spline, a move must remove this share of the mismatch. Less is the spline's job.
_MIN_GAIN_BEFORE_SPLINE = 0.3
_LOSS_NOISE = 1e-3


def beats_header(
    stages: Stages, found: Alignment, header: Alignment, level: Level, metric: str
) -> bool:
    unmoved, moved = (stages.loss_at(at, level, metric) for at in (header, found))
    perfect = replace(stages, moving=stages.fixed).loss_at(Alignment(np.eye(4)), level, metric)
    if stages.settings.stage != "deformable":
        return moved < unmoved
    return unmoved - moved > _MIN_GAIN_BEFORE_SPLINE * max(unmoved - perfect, _LOSS_NOISE)
