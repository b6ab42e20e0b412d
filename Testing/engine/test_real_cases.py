"""Accuracy on real scans. Times belong to the benchmarks."""

import functools

import numpy as np
import pytest

import adagradreg
import distortions
from cases import LIVERS, LUNGS, SETS, LabelCase, landmark_case
from folds import count_folds


def needs(folders, *values):
    return pytest.param(*values, marks=pytest.mark.real(*folders))


@pytest.mark.parametrize(
    ("name", "preset", "target"),
    [
        needs(LUNGS, "lungs", "general", 1.25),
        needs(LUNGS, "lungs", "lung", 1.20),
        needs(LUNGS, "remapped-lungs", "general", 1.9),
        needs(LIVERS, "livers", "general", 1.45),
        needs(["follow-up"], "follow-up", "general", 1.45),
        needs(["popi"], "popi", "general", 1.35),
        needs(["brain"], "brain", "general", 0.69),
        needs(["ct-mr"], "ct-mr", "general", 0.90),
        needs(["ct-mr"], "displaced-ct-mr", "general", 0.90),
        needs(["cone-beam"], "cone-beam", "general", 0.59),
    ],
)
def test_accuracy_without_folds(name, preset, target):
    scores = []
    for case in SETS[name]():
        transform = adagradreg.register(case.fixed, case.moving, preset=preset).transform
        assert count_folds(transform, 1.5 * min(case.fixed.GetSpacing())) == 0, case.name
        scores.append(case.score(transform))
    assert np.mean(scores) >= target if isinstance(case, LabelCase) else np.mean(scores) <= target


@functools.cache
def clean_lung(preset):
    case = landmark_case("lung-5")
    return case, adagradreg.register(case.fixed, case.moving, preset=preset).transform


@pytest.mark.real("lung-5")
@pytest.mark.parametrize(
    ("name", "preset"),
    [(name, "general") for name in distortions.DISTORTIONS]
    + [(name, "lung") for name in ("padded with -3024", "metal", "unsigned")],
)
def test_a_distorted_lung_registers_like_the_clean_one(name, preset):
    def register(fixed, moving):
        return adagradreg.register(fixed, moving, preset=preset).transform

    rise_mm = distortions.rise_mm(name, *clean_lung(preset), register)
    assert rise_mm < distortions.DISTORTIONS[name][1]


@pytest.mark.real("lung-4")
def test_a_narrow_window_is_not_taken_for_two_people():
    case = next(case for case in SETS["lungs"]() if case.name == "lung-4")
    result = adagradreg.register(case.fixed, case.moving, preset="lung", quality="fine")
    assert (result.record.metric.name, case.score(result.transform) < 1.34) == ("lcc", True)
