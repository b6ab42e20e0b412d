"""Points as a file gives them, and the way from there to LPS millimetres."""

from dataclasses import dataclass

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array, Grid, transformed
from adagradreg.core.landmarks import Landmarks

READINGS = {
    "lps": "LPS millimetres",
    "ras": "RAS millimetres",
    "index0": "voxel indices from 0",
    "index1": "voxel indices from 1",
}
_FARTHEST_MM = 1e7
_FEWEST_TELLING = 4
_SETTING = "set landmark_space (--landmark-space) to"


@dataclass(frozen=True, eq=False)
class PointList:
    """Messages continue "The landmark file ..."."""

    values: Array
    """Two or three columns; NaN for a point that is not placed."""
    names: tuple[str, ...]
    form: str
    stated: str | None = None
    """One of the `READINGS`, if the file says which; `index` if it leaves open from where."""
    is_imagej: bool = False
    """X and Y are pixels, unless the image was calibrated. A third column counts slices from 1."""

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError("holds no points; check that it is the right file.")
        if (np.abs(self.values) > _FARTHEST_MM).any():
            raise InputError("has a point that is kilometres away; check its numbers.")

    def placed(self, grid: Grid | None, space: str, is_strict: bool = True) -> Landmarks:
        """`space` is the user's setting, which counts where the file itself is silent."""
        if self.stated == "index" and not space.startswith("index"):
            raise InputError(
                f"is not in millimetres; {_SETTING} index0 or index1, by its first index."
            )
        is_guess = self.stated is None and space == "auto"
        usual = "index0" if self.is_imagej else "lps"
        reading = self.stated if self.stated in READINGS else usual if is_guess else space
        assert reading is not None
        if reading.startswith("index") or self._has_slice_numbers:
            self._check_indices(reading, grid)
        if self.values.shape[1] == 2 and grid is not None and grid.size[2] > 1:
            raise InputError("has only x and y, but its image is a volume; add z.")
        if is_guess and is_strict and grid is not None:
            self._check_guess(reading, grid)
            self._check_unambiguous(grid)
        return Landmarks(
            self._as(reading, grid), self.names, f"{self.form}, as {READINGS[reading]}"
        )

    @property
    def _has_slice_numbers(self) -> bool:
        return self.is_imagej and self.values.shape[1] == 3

    def _check_indices(self, reading: str, grid: Grid | None) -> None:
        what = "voxel indices" if reading.startswith("index") else "slice numbers"
        if grid is None:
            raise InputError(f"is not in millimetres; give its image too, to place its {what}.")
        if grid.is_resampled:
            raise InputError(
                f"has {what}, but its image had to be resampled; give the points in millimetres."
            )
        is_at_zero = np.allclose([*grid.origin[:2], *grid.direction], [0, 0, *np.eye(3).ravel()])
        if what == "slice numbers" and not (is_at_zero and reading == "lps"):
            raise InputError(
                "has slice numbers, and X and Y from the image's corner, which are no "
                f"{READINGS[reading]}; remove the scale in ImageJ, and measure again in pixels."
            )

    def _as(self, reading: str, grid: Grid | None) -> Array:
        values, missing = self.values - (reading == "index1"), 3 - self.values.shape[1]
        values = np.pad(values, [(0, 0), (0, missing)])
        if self._has_slice_numbers and grid is not None:
            values[:, 2] = self.values[:, 2] - 1
            if not reading.startswith("index"):
                values[:, 2] = grid.origin[2] + values[:, 2] * grid.spacing[2]
        if reading.startswith("index") and grid is not None:
            return transformed(grid.array_index_to_lps, values[:, ::-1])
        values = values * LPS_RAS_SIGNS if reading == "ras" else values
        if missing and grid is not None:
            values[:, 2] = grid.origin[2]
        return values

    def _check_guess(self, guess: str, grid: Grid) -> None:
        placed, margin_mm = np.isfinite(self.values).sum(axis=1) > 1, max(grid.spacing)
        outside = {
            reading: np.count_nonzero(~grid.contains(self._as(reading, grid)[placed], margin_mm))
            for reading in READINGS
        }
        fitting = [f"{name} ({READINGS[name]})" for name, count in outside.items() if count == 0]
        if outside[guess] == 0 or (not fitting and 2 * outside[guess] <= placed.sum()):
            return
        remedy = "check that it belongs to that image"
        if fitting:
            remedy = f"all would fit if you {_SETTING} {' or '.join(fitting)}"
        raise InputError(
            f"has {outside[guess]} of {placed.sum()} points outside its image as "
            f"{READINGS[guess]}; {remedy}. If they do lie outside, set it to {guess}."
        )

    def _check_unambiguous(self, grid: Grid) -> None:
        """Indices can lie inside the image as millimetres too. Their decimals give them away."""
        values = self.values[np.isfinite(self.values).all(axis=1)]
        if self.is_imagej:
            is_fractional = (2 * values != (2 * values).round()).any()
            is_scaled = not grid.is_flat and grid.spacing[:2] != (1, 1)
            if grid.is_calibrated or (is_fractional and is_scaled):
                raise InputError(
                    "is ImageJ's, and its X and Y may be calibrated lengths; remove the scale in "
                    f"ImageJ, measure in pixels and slices, and {_SETTING} index0."
                )
        elif len(values) >= _FEWEST_TELLING and (values == values.round()).all():
            places_lps = self._as("lps", grid)
            index = grid.array_indices(places_lps)
            # Whole millimetres are no chance if they are the centres of voxels.
            is_on_voxels = np.allclose(index, index.round(), atol=0.01, equal_nan=True)
            as_indices = self._as("index0", grid)
            differs = (np.abs(as_indices - places_lps) > max(grid.spacing)).any()
            if differs and not is_on_voxels and grid.contains(as_indices, max(grid.spacing)).all():
                raise InputError(
                    "has only whole numbers, which fit its image as millimetres and as voxel "
                    f"indices; {_SETTING} lps, index0 or index1."
                )
