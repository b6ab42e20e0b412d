"""Landmark lists, and how two of them pair up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array


@dataclass(frozen=True, eq=False)
class Landmarks:
    points_lps: Array
    """Shaped (n, 3). A point that has not been placed is NaN."""
    names: tuple[str, ...]
    """Empty strings for points without a name."""
    reading: str = ""
    """How they were read from a file."""


@dataclass(frozen=True, eq=False)
class Pairs:
    names: tuple[str, ...]
    fixed_lps: Array
    moving_lps: Array
    paired_by: str
    """`name`, `number` or `order`."""
    left_out: tuple[str, ...] = ()
    """A phrase for each point that is in no pair."""

    def document(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}

    @classmethod
    def from_document(cls, saved: dict[str, Any] | None) -> "Pairs | None":
        if saved is None:
            return None
        points = (
            np.array(saved[name], float).reshape(-1, 3) for name in ("fixed_lps", "moving_lps")
        )
        return cls(
            tuple(saved["names"]),
            next(points),
            next(points),
            saved["paired_by"],
            tuple(saved["left_out"]),
        )


def joined(first: Pairs | None, second: Pairs | None) -> Pairs | None:
    """Return the pairs of both, each place once."""
    if first is None or second is None:
        return first or second
    points = np.vstack([np.hstack([p.fixed_lps, p.moving_lps]) for p in (first, second)])
    kept, names = (
        np.sort(np.unique(points, axis=0, return_index=True)[1]),
        first.names + second.names,
    )
    return Pairs(
        tuple(names[i] for i in kept),
        points[kept, :3],
        points[kept, 3:],
        second.paired_by,
        second.left_out,
    )


def match(fixed: Sequence[str], moving: Sequence[str]) -> tuple[str, list[tuple[int, int]]]:
    """Return the rule that pairs two lists of names, and the pairs of indices that it gives."""
    for rule, key in (("name", _folded), ("number", _trailing_number)):
        own, other = _unique([key(name) for name in fixed]), _unique([key(name) for name in moving])
        found = [(index, other[k]) for k, index in own.items() if k in other]
        # Fewer than half may be chance; but a name is not overruled by order.
        out_of_order = rule == "name" and any(a != b for a, b in found)
        if found and (2 * len(found) > min(len(fixed), len(moving)) or out_of_order):
            return rule, found
    return "order", [(i, i) for i in range(len(fixed))] if len(fixed) == len(moving) else []


def pair(fixed: Landmarks, moving: Landmarks) -> Pairs:
    """Pair by name, else by trailing number, else by order."""
    rule, matched = match(fixed.names, moving.names)
    if not matched:
        raise InputError(
            f"The {len(fixed.names)} fixed and {len(moving.names)} moving landmarks cannot be "
            "paired; give both lists the same number of points, or matching names."
        )
    pairs, _ = pairs_of(fixed, moving, rule, matched)
    if not pairs.names:
        raise InputError("No landmark is placed in both lists; place at least one pair.")
    return pairs


def pairs_of(
    fixed: Landmarks, moving: Landmarks, rule: str, matched: list[tuple[int, int]]
) -> tuple[Pairs, list[tuple[int, int]]]:
    """Return the matches whose points are both placed, and their indices."""
    placed = [list(np.isfinite(side.points_lps).sum(axis=1) == 3) for side in (fixed, moving)]
    usable = [(a, b) for a, b in matched if placed[0][a] and placed[1][b]]
    left_out = []
    for column, (role, side) in enumerate([("fixed", fixed), ("moving", moving)]):
        used = {indices[column] for indices in usable}
        for index, name in enumerate(side.names):
            if index not in used:
                reason = "no partner" if placed[column][index] else "not placed"
                left_out.append(f"{role} {name or index + 1} ({reason})")
    pairs = Pairs(
        tuple(fixed.names[a] or moving.names[b] or f"L{a + 1}" for a, b in usable),
        fixed.points_lps[[a for a, _ in usable]],
        moving.points_lps[[b for _, b in usable]],
        rule,
        tuple(left_out),
    )
    return pairs, usable


def _folded(name: str) -> str:
    return name.strip().casefold()


def _trailing_number(name: str) -> str:
    digits = re.match(r"\d*", name.strip()[::-1])
    return (digits[0][::-1].lstrip("0") or "0") if digits and digits[0] else ""


def _unique(keys: list[str]) -> dict[str, int]:
    """Return each key's index, or nothing if a key repeats and so identifies no point."""
    indices = {key: index for index, key in enumerate(keys) if key}
    return indices if len(indices) == sum(map(bool, keys)) else {}
