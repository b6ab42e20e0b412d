"""Choosing the metric: do the two images have one contrast, or two?"""

from dataclasses import replace

from adagradreg.core.record import MetricChoice
from adagradreg.numerics.metrics.lcc import LocalCorrelation
from adagradreg.registration.schedule import Level
from adagradreg.registration.stages import Alignment, Stages

_ONE_CONTRAST = 0.95


def choose_metric(
    stages: Stages, start: Alignment, trial: list[Level], probe: Level
) -> MetricChoice:
    """Decide on the `probe` level; coarser windows see only outlines, which always agree."""
    agreement = _sign_agreement(stages, start, probe)
    if agreement < _ONE_CONTRAST:
        # Motion alone can flip signs, so look again after a rough alignment that ignores them.
        aside = replace(stages.plain(), history=[])
        for level in trial:
            start = aside.spline(start, level, "lcc2")
        agreement = _sign_agreement(stages, start, probe)
    if agreement >= _ONE_CONTRAST:
        return MetricChoice("lcc", "lcc", agreement)
    # MIND finds large motion across contrasts; squared correlation is the sharper, and cheaper.
    return MetricChoice("lcc2", "mind", agreement)


def _sign_agreement(stages: Stages, alignment: Alignment, level: Level) -> float:
    objective, _, coefficients = stages.spline_objective(alignment, level, "lcc")
    metric, sums = objective.correlation(coefficients)
    return float(metric.sign_agreement(sums))
