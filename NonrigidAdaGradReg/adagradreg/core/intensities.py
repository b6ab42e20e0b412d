"""What an image's values mean: whether they are CT, their useful range, and the background."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adagradreg.core.geometry import Array

AIR_HU = -1000.0
_SAMPLES = 50_000
DRAWN_VALUES = 16


@dataclass(frozen=True)
class Intensities:
    water: float | None
    """The stored value of 0 HU, or None if the image is not CT."""
    fill: float | None
    """A value that fills the corners and much else, as padding does."""
    low: float
    high: float
    is_drawn: bool
    """It has a handful of values, like a label map: its outline is all there is to see."""

    @classmethod
    def of(cls, voxels: Array) -> Self:
        voxels = grey(voxels)
        stride = max(1, round((voxels.size / _SAMPLES) ** (1 / 3)))
        sample = voxels[::stride, ::stride, ::stride].astype(np.float64).ravel()
        sample = sample[np.isfinite(sample)]
        corners = voxels[np.ix_(*[[0, -1]] * 3)]
        fill: float | None = _commonest(corners)
        if np.count_nonzero(sample == fill) <= 0.02 * sample.size:
            fill = None
        content = sample[sample != fill]
        if content.size == 0:
            # A very small object can slip between the samples.
            content = voxels[np.isfinite(voxels) & (voxels != fill)].astype(np.float64)
        if content.size == 0:
            return cls(None, fill, fill or 0.0, fill or 0.0, True)
        low, high = np.percentile(content, [0.5, 99.5])
        # Padding far from the content, such as -3024, must not stretch the range.
        if fill is not None and (low == high or low - (high - low) <= fill <= high + (high - low)):
            low, high = min(low, fill), max(high, fill)
        water = _stored_water(sample, content)
        if water is not None and np.median(corners) > water + 150:
            water = None  # No CT is surrounded by bone.
        return cls(water, fill, float(low), float(high), len(np.unique(content)) <= DRAWN_VALUES)

    @property
    def background(self) -> float:
        """The value to give to places that the image does not cover."""
        if self.water is not None:
            return self.water + AIR_HU
        return self.low if self.fill is None else self.fill

    def window(self, low_hu: float, high_hu: float) -> tuple[float, float]:
        """Return the stored values that become 0 and 1: the HU window on CT, else percentiles."""
        if self.water is None:
            return self.low, self.high
        low, high = self.water + low_hu, self.water + high_hu
        return (low, high) if low < self.high and self.low < high else (self.low, self.high)

    def is_blank(self, voxels: Array) -> Array:
        """Mark the voxels that could be padding."""
        blank = np.isnan(voxels) if voxels.dtype.kind == "f" else np.zeros(voxels.shape, bool)
        if self.is_drawn:
            return blank
        if self.water is not None:
            blank |= voxels <= round(self.background)
        if self.fill is not None and (self.water is None or self.fill > self.background):
            blank |= voxels == voxels.dtype.type(self.fill)
        return blank


def grey(voxels: Array) -> Array:
    """A fourth axis holds red, green and blue, or grey; and then perhaps opacity."""
    if voxels.ndim == 3:
        return voxels
    return np.asarray(voxels[..., : 3 if voxels.shape[3] > 2 else 1].mean(axis=3, dtype=np.float32))


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _stored_water(sample: Array, content: Array) -> float | None:
    """Recognise CT by soft tissue near water, with fat or air below it.

    MR can pass for unsigned CT, but only if little of it lies above the default window.
    """
    tissue = content[content > -500]
    if tissue.size and np.percentile(sample, 0.5) < -60 and np.mean(tissue < 300) > 0.6:
        return 0.0
    tissue = content[content > 500]
    if tissue.size and np.mean(np.abs(tissue - 1000) < 200) > 0.55:
        # Scanners add 1000 or 1024, and the stored value of air tells which.
        air = sample[(sample >= 0) & (sample < 50)].round()
        return (_commonest(air) if air.size else 0.0) - AIR_HU
    return None
