"""What was measured about a result. `verdict` judges it; `docs/checking.md` explains both."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from adagradreg.core.geometry import Array, Grid
from adagradreg.core.record import with_tuples
from adagradreg.core.structures import Structure

# Result folders and scenes hold the maps in this order.
MAP_NAMES = (
    "seen",  # The share of the block that both images show.
    "doubt_mm",  # NaN where there is too little structure to tell, as are the next two.
    "gain",  # How much the best shift raises the correlation.
    "correlation",
    "change",  # From 1, a compact object is larger in one image than in the other.
    "log_jacobian",  # The block's mean, without the linear part.
    "log_jacobian_squared",
    "round_trip_mm",  # NaN unless the inverse consistency was asked for.
)
_FOCUS_POINTS = 200_000


@dataclass(frozen=True, eq=False)
class Maps:
    """Measures on blocks of the fixed image."""

    grid: Grid
    values: Array
    """Shaped (len(MAP_NAMES), *grid.size[::-1])."""

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.values[MAP_NAMES.index(name)], np.float32)

    def blocks_of(self, structures: Sequence[Structure]) -> Array:
        """Mark the blocks that any of the structures touches."""
        touched = np.zeros(self.values.shape[1:], bool)
        for structure in structures:
            points_lps = structure.points_lps(_FOCUS_POINTS)
            touched[self.grid.nearest_voxels(points_lps[self.grid.contains(points_lps)])] = True
            if cut := self.grid.cut_around(structure.grid.corners_lps()):
                inside = structure.contains(self.grid.part(cut).points_lps())
                touched[cut] |= inside.reshape(touched[cut].shape)
        return touched


@dataclass(frozen=True)
class Jacobian:
    """The determinant where the images overlap: moving volume over fixed volume."""

    min: float
    max: float
    folded_share: float


@dataclass(frozen=True)
class StructureMeasures:
    """What only one segmentation has is None. Distances are between the surfaces."""

    name: str
    place_lps: tuple[float, ...]
    """Its centre, in the fixed image."""
    fixed_ml: float | None
    moving_ml: float | None
    deformed_change_percent: float | None = None
    """By how much the transform changes the fixed structure's volume."""
    dice: float | None = None
    mean_distance_mm: float | None = None
    hd95_mm: float | None = None
    partly_seen: bool = False
    """The other image does not show all of it."""

    FIGURES: ClassVar = (
        "dice",
        "mean_distance_mm",
        "hd95_mm",
        "fixed_ml",
        "moving_ml",
        "change_percent",
        "deformed_change_percent",
    )

    def figures(self) -> list[float | None]:
        return [getattr(self, name) for name in self.FIGURES]

    @property
    def change_percent(self) -> float | None:
        """From the fixed contour to the moving one."""
        if self.fixed_ml is None or self.moving_ml is None:
            return None
        return 100 * (self.moving_ml / self.fixed_ml - 1)


@dataclass(frozen=True, eq=False)
class Evidence:
    maps: Maps
    voxel_mm: float
    """The voxel at which the images were compared."""
    one_contrast: bool
    overlap: float
    """The share of the smaller scan that the other shows too."""
    jacobian: Jacobian
    likeness: float | None = None
    """The correlation of MIND descriptors; measured only where the blocks match poorly."""
    mirror_gain: float | None = None
    """How many times better the moving image fits when mirrored; likewise."""
    structures: tuple[StructureMeasures, ...] = ()
    both_segmented: bool = False
    masked: bool = False
    guide_misses_mm: dict[str, float] = field(default_factory=dict)
    rigid_misses_mm: dict[str, float] = field(default_factory=dict)
    """How far each rigid structure is from moving as a rigid body."""
    dropped_mm: float | None = None
    """The mean size of a deformation that was only noise, and has given way to a rigid motion."""

    @property
    def inverse_consistency(self) -> dict[str, float] | None:
        """The `mean`, `p95` and `max` round trip in mm, through a registration the other way."""
        trips_mm = self.maps["round_trip_mm"][np.isfinite(self.maps["round_trip_mm"])]
        if trips_mm.size == 0:
            return None
        p95, largest = np.percentile(trips_mm, [95, 100]).tolist()
        return {"mean": float(trips_mm.mean()), "p95": p95, "max": largest}

    def with_map(self, name: str, values: Array) -> Self:
        stack = self.maps.values.copy()
        stack[MAP_NAMES.index(name)] = values.reshape(stack.shape[1:])
        return replace(self, maps=Maps(self.maps.grid, stack))

    def document(self) -> dict[str, Any]:
        """Return all but the maps' values, for JSON."""
        document = asdict(replace(self, maps=Maps(self.maps.grid, np.empty(0))))
        document["maps"] = {"grid": document["maps"]["grid"], "names": MAP_NAMES}
        return document

    @classmethod
    def from_document(cls, document: dict[str, Any], values: Array) -> Self:
        grid = Grid(**with_tuples(document["maps"]["grid"]))
        parts: dict[str, Any] = {
            "maps": Maps(grid, values.reshape(len(MAP_NAMES), *grid.size[::-1])),
            "jacobian": Jacobian(**document["jacobian"]),
            "structures": tuple(
                StructureMeasures(**with_tuples(s)) for s in document["structures"]
            ),
        }
        return cls(**document | parts)
