"""What a comparison varies, and what it reports of each run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from adagradreg.core import presets
from adagradreg.core.errors import InputError
from adagradreg.core.record import LevelRecord, Record
from adagradreg.core.settings import SPECS
from adagradreg.core.tre import Tre

VARIED = {"optimizers": "optimizer", "metrics": "metric", "estimators": "estimator"}
# Okabe and Ito's colour-blind safe set.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
FEWEST_CASES = 6
TOO_FEW_CASES = "With fewer than six cases, a Wilcoxon test cannot reach p < 0.05."


def methods(arguments: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each method's settings, from settings and at most one list of values to vary."""
    lists = {k: v for k, v in arguments.items() if k in VARIED and v is not None}
    common = {k: v for k, v in arguments.items() if k not in VARIED}
    if len(lists) > 1:
        raise InputError(f"Only one thing can vary at a time; give {' or '.join(lists)}.")
    plural, values = next(iter(lists.items()), ("optimizers", SPECS["optimizer"].choices))
    name = VARIED[plural]
    if name in common:
        raise InputError(f"The {name} is what varies; leave that setting out.")
    if name == "estimator":
        common = {"optimizer": "asgd"} | common
    found = {}
    for value in values.replace(",", " ").split() if isinstance(values, str) else values:
        settings = presets.resolve(**common, **{name: value})
        if name == "estimator" and (settings.optimizer != "asgd" or settings.steps):
            raise InputError(
                "Estimators need the optimizer asgd and no steps; change those settings."
            )
        found[getattr(settings, name)] = common | {name: value}
    if len(found) < 2:
        raise InputError(f"A comparison needs two or more different {plural}; add one.")
    return found


RGB = [tuple(part / 255 for part in bytes.fromhex(colour[1:])) for colour in COLOURS]


@dataclass(frozen=True)
class Run:
    """One method on one case. A run that failed has an `error`, and no record."""

    case: int
    method: str
    record: Record | None = None
    tre: Tre | None = None
    error: str = ""

    @property
    def levels(self) -> list[LevelRecord]:
        """The levels of the last stage: what came before is the same for every optimizer."""
        if self.record is None:
            return []
        return [level for level in self.record.history if level.stage == self.record.settings.stage]

    @property
    def losses(self) -> list[float]:
        return [loss for level in self.levels for loss in level.losses]

    @property
    def figures(self) -> Sequence[float]:
        """A number for each of `COLUMNS`; NaN where there is none."""
        if self.record is None:
            return [float("nan")] * len(COLUMNS)
        tre_mm = self.tre.after.mean if self.tre else float("nan")
        last = self.levels[-1]
        return (
            tre_mm,
            last.similarity,
            last.regularizer,
            len(self.losses),
            self.record.seconds["total"],
        )


COLUMNS = ("tre_mm", "similarity", "regularizer", "iterations", "seconds")


def formatted(figures: Sequence[float]) -> list[str]:
    layouts = (".2f", ".4f", ".2g", ".0f", ".2f")
    return [format(n, layout) if n == n else "" for n, layout in zip(figures, layouts, strict=True)]
