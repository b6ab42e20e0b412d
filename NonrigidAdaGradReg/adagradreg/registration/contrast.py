"""Choosing the metric: do the two images have one contrast, or two?"""

from dataclasses import replace

from adagradreg.core.record import LevelRecord, MetricChoice
from adagradreg.registration.schedule import Level
from adagradreg.registration.stages import Alignment, Stages

_ONE_CONTRAST = 0.95
# Mean local correlation: 0.67 or more between two scans of one person, 0.44 between two brains.
_ONE_PERSON = 0.5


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


def with_information(choice: MetricChoice, history: list[LevelRecord]) -> MetricChoice:
    """Add mutual information to an automatic choice, if the coarse levels have matched poorly."""
    last = history[-1] if history else None
    is_poor = last and last.stage == "deformable" and -last.similarity < _ONE_PERSON
    if is_poor and choice.name == "lcc" and choice.sign_agreement is not None:
        return replace(choice, name="lcc_nmi")
    return choice


def _sign_agreement(stages: Stages, alignment: Alignment, level: Level) -> float:
    objective, _, coefficients = stages.spline_objective(alignment, level, "lcc")
    metric, sums = objective.correlation(coefficients)
    return float(metric.sign_agreement(sums))
