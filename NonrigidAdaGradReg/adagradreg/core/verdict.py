"""From measures to `pass`, `review` or `fail`. `docs/checking.md` gives each threshold's basis."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from adagradreg.core.evidence import Evidence, StructureMeasures
from adagradreg.core.geometry import Array, Grid, transformed
from adagradreg.core.settings import Settings
from adagradreg.core.structures import Structure
from adagradreg.core.suspects import find_suspects
from adagradreg.core.text import listed, place_text
from adagradreg.core.tre import Tre

PASS, REVIEW, FAIL = STATUSES = ("pass", "review", "fail")
WELL_MATCHED = 0.78
"""Blocks that correlate this well on average show the same anatomy."""

_UNLIKE, _UNLIKE_IF_FLAT, _UNLIKE_IF_FORCED, _WEAK_MATCH = 0.4, 0.3, 0.77, 0.5
_CONVINCING_LANDMARKS = 4
_MIRROR_GAIN = 1.15
_SPOT_GAIN = 0.14
_SHIFTED_VOXELS = 1.2
_SHIFTED_SHARE_REVIEW, _SHIFTED_SHARE_FAIL = 0.15, 0.7
_LOG_JACOBIAN_SD = 0.4
_LEAST_KNOWN_SHARE, _LEAST_OVERLAP = 0.1, 0.25
_PIN_MISS_MM = 1.0
_MOST_SPOTS, _SPOT_BLOCKS = 3, 3


@dataclass(frozen=True)
class Reason:
    status: str
    text: str
    place_lps: tuple[float, ...] | None = None
    """Where to look in the fixed image."""


@dataclass(frozen=True)
class Tolerances:
    distance_mm: float
    dice: float
    volume_percent: float

    @classmethod
    def of(cls, settings: Settings, *grids: Grid) -> "Tolerances":
        distance_mm = settings.tolerance or max(map(_usual_tolerance_mm, grids))
        return cls(distance_mm, settings.dice_tolerance, settings.volume_tolerance)


@dataclass(frozen=True, eq=False)
class Focus:
    """The part that a verdict is limited to."""

    name: str
    blocks: Array
    """A mask on the evidence's maps."""

    @classmethod
    def of(cls, structures: Sequence[Structure], evidence: Evidence | None) -> "Focus | None":
        if not structures or evidence is None:
            return None
        return cls(listed([s.name for s in structures]), evidence.maps.blocks_of(structures))


@dataclass(frozen=True)
class Verdict:
    status: str
    reasons: tuple[Reason, ...]
    """The worst first; those with the status `pass` say what was found in order."""
    not_checked: tuple[str, ...]
    limited_to: str | None = None
    suspect_landmarks: tuple[str, ...] = ()
    evidence: Evidence | None = field(default=None, repr=False, compare=False)

    def findings(self) -> list[Reason]:
        """Return what is wrong; or if nothing is, what was found in order."""
        return [r for r in self.reasons if r.status != PASS or self.status == PASS]

    def document(self) -> dict[str, Any]:
        reasons = [asdict(reason) for reason in self.reasons]
        return {k: v for k, v in vars(self).items() if k != "evidence"} | {"reasons": reasons}

    def __str__(self) -> str:
        scope = f", within {self.limited_to}" if self.limited_to else ""
        lines = [f"- {r.text}" for r in self.findings()]
        return "\n".join(
            [self.status + scope, *lines, f"Not checked: {'; '.join(self.not_checked)}."]
        )


def judge(
    evidence: Evidence | None, tre: Tre | None, tolerances: Tolerances, focus: Focus | None = None
) -> Verdict:
    judgement = _Judgement(evidence, tolerances, focus)
    reasons = list(judgement.of_landmarks(tre))
    if evidence is None:
        reasons.append(Reason(REVIEW, "The images have not been compared for this transform."))
    else:
        for rule in (judgement.of_images, judgement.of_deformation, judgement.of_structures):
            reasons += rule(evidence)
    reasons.sort(key=lambda reason: -STATUSES.index(reason.status))
    return Verdict(
        reasons[0].status,
        tuple(reasons),
        tuple(judgement.not_checked),
        focus.name if focus else None,
        tuple(judgement.suspects),
        evidence,
    )


class _Judgement:
    def __init__(self, evidence: Evidence | None, limits: Tolerances, focus: Focus | None) -> None:
        self._maps = evidence.maps if evidence else None
        self._limits, self._focus = limits, focus
        self.not_checked = ["the images"] if evidence is None else []
        self.suspects: list[str] = []
        self._landmarks_agree = False

    def _in_focus(self, points_lps: Array) -> Array:
        if self._focus is None or self._maps is None:
            return np.ones(len(points_lps), bool)
        grid = self._maps.grid
        return np.asarray(
            grid.contains(points_lps) & self._focus.blocks[grid.nearest_voxels(points_lps)]
        )

    def _map(self, evidence: Evidence, name: str) -> Array:
        values = evidence.maps[name]
        return values if self._focus is None else np.where(self._focus.blocks, values, np.nan)

    def of_landmarks(self, tre: Tre | None) -> Iterator[Reason]:
        counted = np.zeros(0, bool)
        if tre is not None:
            counted = tre.independent & self._in_focus(tre.pairs.fixed_lps)
        if tre is None or not counted.any():
            self.not_checked.append("the error at landmarks (no independent pair)")
            return
        names, errors, tolerance_mm = tre.pairs.names, tre.after.distances, self._limits.distance_mm
        suspects = [s for s in find_suspects(tre, tolerance_mm) if counted[s.index]]
        self.suspects = [names[suspect.index] for suspect in suspects]
        mixed = sorted(s.index for s in suspects if s.partner is not None)
        if mixed:
            yield Reason(
                REVIEW,
                f"Landmarks {listed([names[i] for i in mixed])} look swapped: "
                "each fits another pair's moving point.",
                tuple(tre.pairs.fixed_lps[mixed[0]].tolist()),
            )
        if lone := [s.index for s in suspects if s.partner is None]:
            yield Reason(
                REVIEW,
                f"Far off, unlike the other landmarks: "
                f"{listed([f'{names[i]} ({errors[i]:.1f} mm)' for i in lone])}. "
                "The pair is misplaced, or the alignment is wrong there.",
                tuple(tre.pairs.fixed_lps[lone[0]].tolist()),
            )
        mean_mm, others = errors[counted].mean(), counted.copy()
        others[[suspect.index for suspect in suspects]] = False
        # A few wrong pairs are no reason to reject a registration.
        is_hopeless = others.any() and min(mean_mm, errors[others].mean()) > 2 * tolerance_mm
        status = FAIL if is_hopeless else REVIEW if mean_mm > tolerance_mm else PASS
        self._landmarks_agree = status == PASS and counted.sum() >= _CONVINCING_LANDMARKS
        yield Reason(status, f"The mean landmark error is {self._against(status, mean_mm)}.")

    def _against(self, status: str, value_mm: float) -> str:
        relation = {PASS: "within", REVIEW: "over", FAIL: "over twice"}[status]
        return f"{value_mm:.2f} mm, {relation} the tolerance of {self._limits.distance_mm:.3g} mm"

    def of_images(self, evidence: Evidence) -> Iterator[Reason]:
        doubt_mm = self._map(evidence, "doubt_mm")
        known = np.isfinite(doubt_mm)
        whole = (evidence.maps["seen"] > 0.5) if self._focus is None else self._focus.blocks
        known_share = np.count_nonzero(known & whole) / (np.count_nonzero(whole) or 1)
        self.not_checked += [
            f"errors under about {2 * evidence.voxel_mm:.2g} mm between landmarks",
            f"{1 - known_share:.0%} of the {'structure' if self._focus else 'overlap'}, "
            "which has too little detail",
        ]
        if evidence.masked:
            self.not_checked.append("what the masks leave out")
        if self._focus is None and evidence.overlap < _LEAST_OVERLAP:
            yield Reason(
                REVIEW, f"Only {evidence.overlap:.0%} of the smaller scan is in the overlap."
            )
        if known_share < _LEAST_KNOWN_SHARE:
            yield Reason(
                REVIEW, "The images share too little detail here to confirm the alignment."
            )
        well_matched = known.any() and evidence.maps["correlation"][known].mean() >= WELL_MATCHED
        if not well_matched and (mismatch := self._mismatch(evidence, known)):
            # Some pairs of modalities share few details even where they are aligned.
            yield Reason(REVIEW if self._landmarks_agree else FAIL, mismatch)
        elif known.any():
            yield from self._of_blocks(evidence, doubt_mm, known)
        if not evidence.one_contrast:
            self.not_checked.append("real change, which two contrasts do not show")
        elif min(evidence.maps.grid.size) < _SPOT_BLOCKS:
            self.not_checked.append("real change, for which the scan is too thin")
        for place, _ in self._spots(evidence, self._map(evidence, "change"), 1):
            yield Reason(
                REVIEW,
                f"Something at {place_text(place)} grew, shrank, appeared or was removed. "
                "The warped image may hide that.",
                place,
            )

    def _mismatch(self, evidence: Evidence, known: Array) -> str:
        if (evidence.mirror_gain or 0) > _MIRROR_GAIN:
            return (
                "The moving image fits better with left and right swapped: "
                "it shows the other side, other anatomy, or has a wrong header."
            )
        usual = _UNLIKE_IF_FLAT if evidence.maps.grid.is_flat else _UNLIKE
        forced = evidence.one_contrast and _is_uneven(evidence, known)
        if evidence.likeness is not None and evidence.likeness < (
            _UNLIKE_IF_FORCED if forced else usual
        ):
            return "The aligned images are unlike: they show different anatomy, or are far off."
        return ""

    def _of_blocks(self, evidence: Evidence, doubt_mm: Array, known: Array) -> Iterator[Reason]:
        share = np.mean(doubt_mm[known] > _SHIFTED_VOXELS * evidence.voxel_mm)
        # Where the match is weak as well, two thirds of the gain are enough.
        gain = self._map(evidence, "gain") * (1 + (evidence.maps["correlation"] < _WEAK_MATCH) / 2)
        spots = [
            (place, shift_mm)
            for place, around in self._spots(evidence, gain, _SPOT_GAIN)
            if (shift_mm := np.nanmax(doubt_mm[around])) > _SHIFTED_VOXELS * evidence.voxel_mm
        ]
        if share > _SHIFTED_SHARE_REVIEW:
            status = FAIL if share > _SHIFTED_SHARE_FAIL and not self._landmarks_agree else REVIEW
            hint = ""
            if status == REVIEW and not evidence.one_contrast:
                hint = " Different contrasts alone can cause that, so look at the result."
            text = f"A shift would match better in {share:.0%} of the places with detail.{hint}"
            yield Reason(status, text, spots[0][0] if spots else None)
        elif spots:
            for place, shift_mm in spots:
                text = f"The alignment at {place_text(place)} is doubtful: a shift of about"
                yield Reason(REVIEW, f"{text} {shift_mm:.2g} mm matches better.", place)
        elif evidence.maps["correlation"][known].mean() < _WEAK_MATCH:
            yield Reason(REVIEW, "The details of the two images match only weakly.")
        else:
            yield Reason(PASS, "Block matching finds no place where a shift would clearly help.")

    def _spots(
        self, evidence: Evidence, values: Array, threshold: float
    ) -> Iterator[tuple[tuple[float, ...], tuple[slice, ...]]]:
        """Yield the place and the nearest blocks of a map's highest separate peaks."""
        values = np.nan_to_num(values)
        for _ in range(_MOST_SPOTS):
            block = tuple(map(int, np.unravel_index(values.argmax(), values.shape)))
            if values[block] < threshold:
                return
            place = transformed(evidence.maps.grid.array_index_to_lps, np.array(block))
            yield tuple(place.tolist()), _around(block, 1)
            values[_around(block, _SPOT_BLOCKS)] = 0

    def of_deformation(self, evidence: Evidence) -> Iterator[Reason]:
        jacobian, known = evidence.jacobian, np.isfinite(self._map(evidence, "doubt_mm"))
        if jacobian.folded_share > 0:
            yield Reason(
                FAIL, f"The transform folds {100 * jacobian.folded_share:.2g}% of the overlap."
            )
        else:
            yield Reason(
                PASS,
                f"Nothing folds; the Jacobian is from {jacobian.min:.2f} to {jacobian.max:.2f}.",
            )
        if evidence.dropped_mm is not None:
            self.not_checked.append(
                f"a deformation of {evidence.dropped_mm:.1g} mm, which the images do not bear out, "
                "so that the result is a rigid motion"
            )
        if _is_uneven(evidence, known):
            yield Reason(REVIEW, "Volume changes more unevenly than it does in one person's body.")
        trips_mm = self._map(evidence, "round_trip_mm")
        if np.isfinite(trips_mm).any():
            mean_mm = float(np.nanmean(trips_mm))
            status = REVIEW if mean_mm > self._limits.distance_mm else PASS
            text = "Registering the other way disagrees by a mean of"
            yield Reason(status, f"{text} {self._against(status, mean_mm)}.")
        else:
            self.not_checked.append("inverse consistency")
        for misses_mm, text in [
            (evidence.guide_misses_mm, "These guides could not be met: {}."),
            (evidence.rigid_misses_mm, "These structures could not be kept rigid: {}."),
        ]:
            if missed := [f"{n} ({mm:.1f} mm)" for n, mm in misses_mm.items() if mm > _PIN_MISS_MM]:
                yield Reason(REVIEW, text.format(listed(missed)))

    def of_structures(self, evidence: Evidence) -> Iterator[Reason]:
        places = np.reshape([structure.place_lps for structure in evidence.structures], (-1, 3))
        structures = [
            structure
            for structure, inside in zip(evidence.structures, self._in_focus(places), strict=True)
            if inside or (self._focus and self._focus.name == structure.name)
        ]
        yield from self._of_volumes(structures, evidence.both_segmented)
        scored = [s for s in structures if s.dice is not None and s.mean_distance_mm is not None]
        if not scored:
            self.not_checked.append("the overlap of contours (no structure in both images)")
            return
        limits = self._limits
        poor = [
            s
            for s in scored
            if (s.dice or 0) < limits.dice or (s.mean_distance_mm or 0) > limits.distance_mm
        ]
        if not poor:
            yield Reason(PASS, "Every structure's Dice and surface distance is within tolerance.")
            return
        # A structure that really changed cannot overlap well, and one bad contour proves little.
        lost = [
            s
            for s in poor
            if (s.dice or 0) < limits.dice / 2
            and _relative(s.change_percent or 0) <= limits.volume_percent
        ]
        figures = [f"{s.name} (Dice {s.dice:.2f}, {s.mean_distance_mm:.1f} mm)" for s in poor]
        yield Reason(
            FAIL if 2 * len(lost) > len(scored) else REVIEW,
            f"Under a Dice of {limits.dice:g}, or over a mean surface distance of "
            f"{limits.distance_mm:.3g} mm: {listed(figures)}.",
            poor[0].place_lps,
        )

    def _of_volumes(self, structures: Sequence[StructureMeasures], both: bool) -> Iterator[Reason]:
        for structure in structures:
            name, place = structure.name, structure.place_lps
            change = structure.change_percent if both else structure.deformed_change_percent
            if structure.partly_seen:
                self.not_checked.append(f"the volume of {name}, which one scan cuts off")
            elif both and change is None:
                side = "fixed" if structure.moving_ml is None else "moving"
                text = (
                    f"Structure {name}, at {place_text(place)}, is only in the {side} segmentation."
                )
                yield Reason(REVIEW, text, place)
            elif change is not None and _relative(change) > self._limits.volume_percent:
                word = "larger" if change > 0 else "smaller"
                text = f"Structure {name}, at {place_text(place)}, is {abs(change):.0f}% {word}"
                yield Reason(REVIEW, f"{text} in the moving image.", place)


def _is_uneven(evidence: Evidence, known: Array) -> bool:
    mean, square = (evidence.maps[name][known] for name in ("log_jacobian", "log_jacobian_squared"))
    return bool(known.any() and square.mean() - mean.mean() ** 2 > _LOG_JACOBIAN_SD**2)


def _around(block: tuple[int, ...], reach: int) -> tuple[slice, ...]:
    return tuple(slice(max(index - reach, 0), index + reach + 1) for index in block)


def _relative(change_percent: float) -> float:
    """Return the growth from the smaller volume to the larger, so that no image is special."""
    ratio = 1 + change_percent / 100
    return 100 * (max(ratio, 1 / max(ratio, 1e-6)) - 1)


def _usual_tolerance_mm(grid: Grid) -> float:
    if not grid.is_flat:
        return max(grid.spacing)
    # TG-132 is about volumes. A micrograph's pixels are far finer than anyone places a landmark.
    sides = [(mm, count) for mm, count in zip(grid.spacing, grid.size, strict=True) if count > 1]
    return max((mm * max(1, count / 100) for mm, count in sides), default=grid.spacing[0])
