"""The colours of the verdict and the maps, the same in the report and in Slicer."""

from dataclasses import dataclass

import numpy as np

from adagradreg.core.geometry import Array

STATUS_COLOURS = {"pass": "#17703a", "review": "#a35a00", "fail": "#b3191f"}
UNKNOWN_RGBA = (0.35, 0.45, 0.6, 0.45)


@dataclass(frozen=True)
class Scale:
    """Colours, with their opacity, at evenly spaced values."""

    low: float
    high: float
    stops: tuple[tuple[float, float, float, float], ...]

    def rgba(self, values: Array) -> Array:
        at = np.linspace(self.low, self.high, len(self.stops))
        colours = np.stack([np.interp(values, at, part) for part in np.transpose(self.stops)], -1)
        return np.where(np.isnan(values)[..., None], UNKNOWN_RGBA, colours)


def doubt_scale(voxel_mm: float) -> Scale:
    stops = (1, 1, 0.3, 0), (1, 0.85, 0.1, 0.5), (0.95, 0.1, 0.1, 0.8)
    return Scale(0, round(2 * voxel_mm, 1), stops)


JACOBIAN_SCALE = Scale(0.5, 1.5, ((0.1, 0.35, 0.9, 0.75), (1, 1, 1, 0.1), (0.9, 0.15, 0.1, 0.75)))
