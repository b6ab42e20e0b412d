"""What can be told from the voxels alone: whether they are labels, and what lies beyond them."""

import numpy as np

from adagradreg.core.geometry import Array
from adagradreg.core.intensities import DRAWN_VALUES, Intensities

_SAMPLES, _FEWEST_SAMPLES = 50_000, 5_000
# Nobody numbers a structure below this, and CT's air is.
_LOWEST_LABEL = -200
# Of the rim, some of which the body may cut and noise disturb.
_PADDED_SHARE = 0.25


def kind_of(voxels: Array) -> str | None:
    """Return `labels` or `image`, or None if the values could be either.

    Labels are whole numbers that stay exactly the same from one voxel to the next, and then jump.
    """
    if voxels.ndim > 3:
        return "image"
    flat, random = voxels.ravel(), np.random.default_rng(0)
    picked = random.integers(flat.size, size=_SAMPLES)
    values, counts = np.unique(flat[picked], return_counts=True)
    if not _could_be_label_values(values):
        return "image"
    background = values[counts.argmax()]
    if np.count_nonzero(_differs(flat[picked], background)) < _FEWEST_SAMPLES:
        picked = np.flatnonzero(_differs(flat, background))
        picked = picked[:: 1 + len(picked) // _SAMPLES]
    own, other = _with_neighbours(voxels, picked[_differs(flat[picked], background)])
    values = np.unique([own, other])
    if not _could_be_label_values(values):
        return "image"
    if len(values) <= DRAWN_VALUES:
        return "labels"
    is_inner = _differs(other, background)
    # A scan that was clipped is flat at its ends.
    counted = is_inner & (own != values[0]) & (own != values[-1])
    steps = np.abs(np.searchsorted(values, own) - np.searchsorted(values, other))
    same, adjacent = (np.mean(steps[counted] == n) if counted.any() else 0 for n in (0, 1))
    if same > 0.5:
        # A smooth image in whole numbers, such as a dose in cGy, climbs without jumps.
        return None if np.count_nonzero(steps > 2) < 0.02 * np.count_nonzero(steps) else "labels"
    is_speckled, is_patchy = is_inner.mean() < 0.5, same > max(0.25, 4 * adjacent)
    return None if is_speckled or is_patchy else "image"


def could_be_labels(voxels: Array) -> bool:
    """Where nobody can be asked, taking the nearest voxel invents no value."""
    return kind_of(voxels) != "image"


def outside_value(voxels: Array) -> Array | float:
    """Return what an image is taken to be where it ends: air on CT, else its padding, else 0."""
    inner = [axis for axis in range(3) if voxels.shape[axis] > 1] or [0]
    faces = (np.moveaxis(voxels, axis, 0)[[0, -1]] for axis in inner)
    rim = np.concatenate([face.reshape(-1, *voxels.shape[3:]) for face in faces])
    is_colour = voxels.ndim > 3 and voxels.dtype.kind == "u"
    if len(inner) == 2 and (is_colour or voxels.dtype == np.uint8):
        return np.asarray(np.median(rim, axis=0))  # A picture's paper or glass.
    if voxels.ndim > 3:
        return 0.0
    found, rim = Intensities.of(voxels), rim[np.isfinite(rim)]
    if found.water == 0:
        return found.background
    usual = float(np.median(rim)) if rim.size else 0.0
    if usual < 0:
        return usual
    # A dose that is cut off has high values on its rim too, but not one value all around.
    is_measured = voxels.dtype.kind == "f" and not found.is_drawn
    if (
        is_measured
        or found.fill is None
        or found.low == found.high
        or (found.is_drawn and found.low == 0)
    ):
        return 0.0
    if found.water is not None:
        return found.background
    return found.fill if np.mean(rim == found.fill) > _PADDED_SHARE else 0.0


def _could_be_label_values(values: Array) -> bool:
    values = values[np.isfinite(values)].astype(np.float64)
    return bool(np.allclose(values, values.round(), 0, 1e-3) and (values > _LOWEST_LABEL).all())


def _differs(values: Array, background: float) -> Array:
    return np.asarray((values != background) & (values == values))


def _with_neighbours(voxels: Array, picked: Array) -> tuple[Array, Array]:
    """Return the value of each picked voxel and of the next, for each axis that has a next."""
    index, own, other = np.array(np.unravel_index(picked, voxels.shape)), [], []
    for axis, length in enumerate(voxels.shape):
        at = index[:, index[axis] < length - 1]
        own.append(voxels[tuple(at)])
        at[axis] += 1
        other.append(voxels[tuple(at)])
    return np.concatenate(own), np.concatenate(other)
