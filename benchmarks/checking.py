"""How well the verdict tells good from bad, and what guides, the inverse and the field achieve."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy.stats import mannwhitneyu

import adagradreg
import spoiling
from adagradreg import Result
from adagradreg.core.evidence import Evidence
from adagradreg.core.geometry import Array, Grid, fitted_motion, transformed
from adagradreg.core.transforms import map_points
from cases import LIVERS, LUNGS, SETS, LandmarkCase, centre_of, displaced, landmark_case
from folds import count_folds
from md_tables import Figure

Runs = list[tuple[LandmarkCase, Result]]


def figures() -> Iterator[Figure]:
    cases = map(landmark_case, (*LUNGS, "follow-up", *LIVERS))
    runs = [(case, adagradreg.register(case.fixed, case.moving)) for case in cases]
    lungs = runs[: len(LUNGS)]
    yield from _verdicts(runs, lungs)
    yield from _doubt(runs, lungs)
    yield from _change(lungs)
    yield from _guides(lungs)
    yield from _exports(runs)


def _count(name: str, statuses: list[str], wanted: str) -> Figure:
    right = sum(status in wanted.split(" or ") for status in statuses)
    return Figure(f"{name}: `{wanted}`, of {len(statuses)}", right, at_least=len(statuses))


def _status(fixed: sitk.Image, moving: sitk.Image, **settings: object) -> str:
    return adagradreg.register(fixed, moving, **settings).verdict.status


def _verdicts(runs: Runs, lungs: Runs) -> Iterator[Figure]:
    shares = []
    for _, result in lungs:
        began = time.perf_counter()
        result.judge()
        shares.append(100 * (time.perf_counter() - began) / result.record.seconds["total"])
    yield Figure("the verdict's extra time, %", np.mean(shares), 15)
    yield _count("lungs and follow-up", [r.verdict.status for _, r in runs[:5]], "pass")
    names = ("livers", "popi", "brain", "remapped-lungs", "ct-mr", "cone-beam")
    others = [_status(case.fixed, case.moving) for name in names for case in SETS[name]()]
    yield _count("all other real cases", others, "pass or review")
    brain = next(SETS["brain"]()).moving
    yield _count("brain against lung", [_status(c.fixed, brain) for c, _ in lungs], "fail")
    halves = [spoiling.left_against_right(case) for case, _ in lungs]
    yield _count("left against right", [_status(c.fixed, c.moving) for c in halves], "fail")
    off = [
        adagradreg.check(case.fixed, case.moving, spoiling.shifted(result.transform, shift)).status
        for (case, result), shift in zip(runs, np.tile(10 * np.eye(3), (3, 1)), strict=False)
    ]
    yield _count("10 mm off", off, "review or fail")
    forced = [_status(c.fixed, c.moving, metric="lcc") for c in SETS["remapped-lungs"]()]
    yield _count("a wrong metric", forced, "review or fail")


def _doubt_at(evidence: Evidence, points_lps: Array) -> Array:
    """Unknown counts as no doubt, which is the least favourable reading."""
    maps = evidence.maps
    return np.nan_to_num(maps["doubt_mm"][maps.grid.nearest_voxels(points_lps)])


def _auc(doubts: list[Array], errors_mm: list[Array], large_mm: float) -> float:
    doubt, large = np.concatenate(doubts), np.concatenate(errors_mm) > large_mm
    return mannwhitneyu(doubt[large], doubt[~large]).statistic / (large.sum() * (~large).sum())


def _doubt(runs: Runs, lungs: Runs) -> Iterator[Figure]:
    doubts = [_doubt_at(result.evidence, case.fixed_lps) for case, result in runs]
    errors = [case.errors(result.transform) for case, result in runs]
    yield Figure("doubt map, AUC for real errors over 3 mm", _auc(doubts, errors, 3))
    random = np.random.default_rng(0)
    for sigma_mm in (15, 25):
        doubts, errors, statuses = [], [], []
        for case, result in lungs * 3:
            shift, place = random.normal(size=3), random.choice(case.fixed_lps)
            shift *= 10 / np.linalg.norm(shift)
            spoiled = spoiling.bumped(result.transform, place, shift, sigma_mm)
            verdict = adagradreg.check(case.fixed, case.moving, spoiled)
            statuses.append(verdict.status)
            doubts.append(_doubt_at(verdict.evidence, case.fixed_lps))
            errors.append(case.errors(spoiled))
        name = f"a local 10 mm error, sigma {sigma_mm} mm"
        yield Figure(f"{name}: AUC for errors over 5 mm", _auc(doubts, errors, 5), at_least=0.85)
        yield _count(name, statuses, "review or fail")


def _change(lungs: Runs) -> Iterator[Figure]:
    random, statuses, bends = np.random.default_rng(0), [], []
    for case, _ in lungs:
        for radius_mm in (0, 13):
            index = random.integers(len(case.fixed_lps))
            fixed = spoiling.with_lesion(case.fixed, case.fixed_lps[index], 8, 30)
            moving = spoiling.with_lesion(case.moving, case.moving_lps[index], radius_mm, 30)
            statuses.append(_status(fixed, moving))
        motion = sitk.Euler3DTransform(centre_of(case.fixed), 0.05, -0.03, 0.08, (4, -7, 3))
        moving = sitk.Resample(displaced(case.fixed, motion), case.fixed, defaultPixelValue=-1000)
        mapped = map_points(adagradreg.register(case.fixed, moving).transform, case.fixed_lps)
        rigidly = transformed(fitted_motion(case.fixed_lps, mapped, "rigid"), case.fixed_lps)
        bends.append(np.linalg.norm(mapped - rigidly, axis=1).max())
    yield _count("a 16 mm lesion, removed or grown to 26 mm", statuses, "review")
    yield Figure("largest deformation of a rigid pair, mm", max(bends), 0.5)


def _guides(lungs: Runs) -> Iterator[Figure]:
    misses, rises, seconds, folds = [], [], [], 0
    for case, result in lungs:
        chosen = np.random.default_rng(0).permutation(len(case.fixed_lps)) < 20
        guides = {"fixed_guides": case.fixed_lps[chosen], "moving_guides": case.moving_lps[chosen]}
        refined = adagradreg.register(case.fixed, case.moving, initial=result, **guides)
        errors = case.errors(refined.transform)
        misses.append(errors[chosen].max())
        rises.append((errors - case.errors(result.transform))[~chosen].mean())
        seconds.append(refined.record.seconds["total"])
        folds += count_folds(refined.transform, 2)
    yield Figure("20 guides: largest miss, mm", max(misses), 1)
    yield Figure("20 guides: mean change at the other landmarks, mm", np.mean(rises), 0)
    yield Figure("20 guides: folds", folds, 0)
    yield Figure("20 guides: seconds to refine", np.mean(seconds))


def _exports(runs: Runs) -> Iterator[Figure]:
    trips, gaps = [], []
    for case, result in runs:
        grid = Grid.of(case.fixed)
        index = np.random.default_rng(0).random((20_000, 3)) * (np.array(grid.size[::-1]) - 1)
        points = transformed(grid.array_index_to_lps, index)
        there = map_points(result.transform, points)
        shared = Grid.of(case.moving).contains(there)
        trips.append(
            replace(case, fixed_lps=there, moving_lps=points).errors(result.inverse())[shared].max()
        )
        field = sitk.DisplacementFieldTransform(result.displacement_field())
        gaps.append(replace(case, fixed_lps=points, moving_lps=there).errors(field).max())
    yield Figure("the inverse: largest round trip, mm", max(trips), 0.2)
    yield Figure("the field: largest gap between its points, mm", max(gaps), 0.2)
