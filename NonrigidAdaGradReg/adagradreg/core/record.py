"""What a run found and did, apart from the transform."""

import sys
from dataclasses import dataclass, field
from typing import Any

from adagradreg.core.geometry import Grid
from adagradreg.core.linear_motion import LinearMotion
from adagradreg.core.settings import Settings


@dataclass(frozen=True)
class LevelRecord:
    stage: str
    metric: str
    voxel_mm: float
    knot_mm: float | None
    parameters: int
    losses: tuple[float, ...]
    gains: tuple[float, ...]
    """The step size of each iteration."""
    similarity: float
    """The metric's part of the last loss."""
    regularizer: float
    """The rest of it."""
    seconds: float
    estimation_seconds: float


@dataclass(frozen=True)
class MetricChoice:
    name: str
    coarse: str
    """The metric of the spline's coarse levels."""
    sign_agreement: float | None = None
    """What `auto` measured: 1 if the images brighten together everywhere, -1 if nowhere."""


@dataclass(frozen=True)
class Record:
    settings: Settings
    metric: MetricChoice
    linear: LinearMotion
    fixed_grid: Grid
    moving_grid: Grid
    history: tuple[LevelRecord, ...]
    seconds: dict[str, float]
    device: str
    versions: dict[str, str]
    guidance: tuple[str, ...] = ()
    """Which of the masks, `initial`, `guides` and `rigid` were given."""
    readings: dict[str, str] = field(default_factory=dict)
    """How each input was read."""
    dimension: int = 3
    """That of the inputs. The grids are 3D either way."""


def record_from(document: dict[str, Any]) -> Record:
    """Undo `dataclasses.asdict` and JSON."""
    return Record(
        settings=Settings(**document["settings"]),
        metric=MetricChoice(**document["metric"]),
        linear=LinearMotion(**with_tuples(document["linear"])),
        fixed_grid=_grid_from(document, "fixed"),
        moving_grid=_grid_from(document, "moving"),
        history=tuple(LevelRecord(**with_tuples(level)) for level in document["history"]),
        seconds=document["seconds"],
        device=document["device"],
        versions=document["versions"],
        guidance=tuple(document.get("guidance", ())),
        readings=document.get("readings", {}),
        dimension=document.get("dimension", 3),
    )


def _grid_from(document: dict[str, Any], side: str) -> Grid:
    # Result folders of format 2 say this only in words.
    was_resampled = "resampled" in document.get("readings", {}).get(side, "")
    return Grid(**with_tuples({"is_resampled": was_resampled} | document[f"{side}_grid"]))


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}


def library_versions() -> dict[str, str]:
    """Return the version of each library that has taken part so far."""
    names = ("adagradreg", "torch", "numba", "numpy", "SimpleITK")
    return {name: str(module.__version__) for name in names if (module := sys.modules.get(name))}
