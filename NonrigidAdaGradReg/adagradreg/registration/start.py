"""The starting pose: the header's, unless a search finds one that is clearly better."""

from dataclasses import dataclass, replace

import numpy as np

from adagradreg.core.geometry import Array, affine, rotation, transformed
from adagradreg.numerics import separable
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.metrics.mind import describe, describe_around
from adagradreg.numerics.volume import Volume
from adagradreg.registration.matching import Match, Matcher
from adagradreg.registration.shift_search import best_shifts_mm

_SEARCH_VOXELS_ACROSS = 14
FIT_VOXELS_ACROSS = 28
_SOFTENING_VOXELS = 0.7
_RIVALS = 3
_HEADER_BONUS = 1.1
_CONVINCING_CORRELATION = 0.8
_TURN_DEGREES = 40
# The share of the remaining mismatch that an affine fit must remove.
_AFFINE_GAIN = 0.35
_MAX_STRETCH = 1.6


@dataclass(frozen=True)
class Start:
    pose: Array
    """From the fixed frame to the moving frame."""
    kind: str
    near_header: bool
    score: float = 0
    """How well the best rigid pose matches."""


def find_start(
    fixed: Volume, moving: Volume, header: Array, allow_affine: bool, search: bool = True
) -> Start:
    """Without `search`, only the surroundings of the header's pose are looked at."""
    side_mm = fixed.lattice.box.side_mm
    if moving.lattice.box.side_mm < 0.9 * side_mm:
        # Samples come from the smaller scan, so that most of them can find a partner.
        reverse = find_start(moving, fixed, np.linalg.inv(header), allow_affine, search)
        return replace(reverse, pose=np.linalg.inv(reverse.pose))
    fixed, moving = (volume.shrunk(side_mm / FIT_VOXELS_ACROSS) for volume in (fixed, moving))
    matcher, reach_mm = Matcher(_softened(describe(fixed)), 3000), side_mm / _SEARCH_VOXELS_ACROSS

    def fit(pose: Array, kind: str, iterations: int) -> Match:
        described = _softened(describe_around(fixed.lattice, moving, pose))
        return matcher.fit(described, pose, [np.eye(4)], kind, iterations)[0]

    def near(pose: Array, other: Array) -> bool:
        box = fixed.lattice.box
        points = box.centre_mm + np.vstack([np.eye(3), -np.eye(3)]) * box.extent_mm / 4
        gaps = transformed(pose, points) - transformed(other, points)
        return bool(np.linalg.norm(gaps, axis=1).max() < reach_mm)

    matches = [Match(header, 1, 1)]
    if search:
        matches = _search(fixed.shrunk(reach_mm), moving.shrunk(reach_mm), header)
    finalists = matches[:1]
    top_score = max(match.score for match in matches)
    for match in sorted(matches, key=lambda match: -match.score):
        if match.score > 0.8 * top_score and not any(near(match.pose, f.pose) for f in finalists):
            finalists.append(match)
    best, *rivals = (fit(match.pose, "rigid", 8) for match in finalists[: _RIVALS + 1])
    rival = max(rivals, key=lambda match: match.score, default=best)
    if rival.score > (_HEADER_BONUS if near(best.pose, header) else 1) * best.score:
        best = rival
    if not near(best.pose, header):
        best = fit(best.pose, "rigid", 6)
    if allow_affine:
        stretched = fit(best.pose, "affine", 8)
        scales = np.linalg.svd(stretched.pose[:3, :3], compute_uv=False)
        if _gain(stretched, best) > _AFFINE_GAIN and np.abs(np.log(scales)).max() < np.log(
            _MAX_STRETCH
        ):
            return Start(fit(stretched.pose, "affine", 6).pose, "affine", False, best.score)
    return Start(best.pose, "rigid", near(best.pose, header), best.score)


def _search(fixed: Volume, moving: Volume, header: Array) -> list[Match]:
    """Return rigid fits from many starts. The first is from the header."""
    fixed = describe(fixed)
    matcher, spacing_mm = Matcher(fixed, 1500), fixed.lattice.spacing_mm

    def try_turn(turn: Array, known: list[Array], peaks: int) -> list[Match]:
        to_moving = affine(turn, np.zeros(3))
        from_moving = np.linalg.inv(to_moving)
        box = moving.lattice.box.mapped(from_moving)
        shape = np.maximum(np.round(box.extent_mm / spacing_mm), 2)
        turned = describe(
            moving.resampled(Lattice.centred(box.centre_mm, spacing_mm, shape), to_moving)
        )
        shifts_mm = [
            box.centre_mm - fixed.lattice.box.centre_mm,
            *best_shifts_mm(fixed, turned, peaks),
        ]
        poses = [from_moving @ pose for pose in known] + [affine(np.eye(3), s) for s in shifts_mm]
        return matcher.fit(turned, to_moving, poses, "rigid", 10)

    matches = try_turn(header[:3, :3], [header], 3)
    if max(matches, key=lambda match: match.score).correlation < _CONVINCING_CORRELATION:
        # A section can lie on its slide at any angle.
        vectors = (
            np.outer(range(1, 9), [1, 0, 0])
            if fixed.is_flat
            else np.vstack([np.eye(3), -np.eye(3)])
        )
        turns = np.array([rotation(np.radians(_TURN_DEGREES) * vector) for vector in vectors])
        for turn in header[:3, :3] @ turns:
            matches += try_turn(turn, [], 1)
        if not fixed.is_flat and not np.allclose(header[:3, :3], np.eye(3), atol=0.1):
            # A scan planned on the anatomy shows it upright, whatever its header says.
            matches += try_turn(np.eye(3), [], 1)
    return matches


def _softened(descriptors: Volume) -> Volume:
    """Smooth, or interpolation's own blur would put a false minimum between every two voxels."""
    return replace(
        descriptors,
        values=separable.smoothing(descriptors.values, _SOFTENING_VOXELS)(descriptors.values),
    )


def _gain(new: Match, old: Match) -> float:
    # The 0.01 keeps a near-perfect match from being "improved" by noise.
    return (new.correlation - old.correlation) / (1.01 - old.correlation)
