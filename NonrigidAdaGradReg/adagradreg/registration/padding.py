"""Finding the padding around a scanner's reconstructed field."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from adagradreg.core.geometry import Array

_FULL_LINE_SHARE = 0.5
_CUT_RIM_SHARE = 0.1


@dataclass(frozen=True)
class Padding:
    lines: tuple[Array, ...]
    """For each axis, the lines along it that are padding. They broadcast to the image's shape."""

    @classmethod
    def find(cls, blank: Array, is_flat: bool = False) -> Self | None:
        """Return the whole axis-parallel lines of blank voxels, if a field's edge made them."""
        lines, cut = [], False
        for axis, length in enumerate(blank.shape):
            filled = length - blank.view(np.uint8).sum(axis=axis, dtype=np.uint16)
            # Through a single slice, every line is one pixel.
            empty = (filled == 0) & (axis > 0 or not is_flat)
            # One voxel more, since the rim is mixed with the padding.
            widened = ndimage.binary_dilation(empty)
            rim = filled[widened & ~empty]
            # Lines that graze an outline, such as a stripped brain's, hold few voxels. That
            # outline is anatomy. Lines along the edge of a field are full.
            cut |= rim.size > 0 and np.mean(rim > _FULL_LINE_SHARE * filled.max()) > _CUT_RIM_SHARE
            lines.append(np.expand_dims(widened, axis))
        return cls(tuple(lines)) if cut else None

    def covered(self, index: tuple[slice, ...]) -> Array:
        """Return a mask of the voxels in `index` that are no padding."""
        z, y, x = (
            line[tuple(slice(None) if a == axis else cut for a, cut in enumerate(index))]
            for axis, line in enumerate(self.lines)
        )
        return np.asarray(~(z | y | x))
