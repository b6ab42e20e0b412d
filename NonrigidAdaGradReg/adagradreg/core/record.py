"""What a run found and did, apart from the transform."""

import sys
from dataclasses import dataclass

from adagradreg.core.geometry import Grid
from adagradreg.core.settings import Settings
from adagradreg.core.transforms import LinearMotion


@dataclass(frozen=True)
class LevelRecord:
    stage: str
    metric: str
    voxel_mm: float
    knot_mm: float | None
    losses: tuple[float, ...]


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


def library_versions() -> dict[str, str]:
    """Return the version of each library that has taken part so far."""
    names = ("adagradreg", "torch", "numba", "numpy", "SimpleITK")
    return {name: str(module.__version__) for name in names if (module := sys.modules.get(name))}
