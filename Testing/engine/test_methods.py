"""Every optimizer, metric and recipe, in whole registrations."""

import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
from adagradreg.core import catalog
from adagradreg.core.settings import SPECS
from cases import LUNGS, SETS, landmark_case
from folds import count_folds


def register(case, **chosen):
    return adagradreg.register(case.fixed, case.moving, **chosen)


def spline_levels(result):
    return [level for level in result.record.history if level.stage == "deformable"]


@pytest.mark.parametrize("metric", catalog.METRICS)
@pytest.mark.parametrize("optimizer", catalog.OPTIMIZERS)
def test_any_optimizer_with_any_metric_untuned(phantom, optimizer, metric):
    assert phantom.score(register(phantom, optimizer=optimizer, metric=metric).transform) < 2.5


@pytest.mark.parametrize("metric", ["msd", "ncc", "mi", "nmi"])
def test_samples_follow_the_seed(phantom, metric):
    runs = [
        register(phantom, optimizer="asgd", metric=metric, samples=4096, seed=s).transform
        for s in (1, 1, 2)
    ]
    assert runs[0].GetParameters() == runs[1].GetParameters() != runs[2].GetParameters()
    assert phantom.score(runs[0]) < 2.5


@pytest.mark.parametrize("estimator", SPECS["estimator"].choices)
@pytest.mark.parametrize("stage", ["deformable", "affine"])
def test_each_estimator_registers(phantom, estimator, stage):
    result = register(
        phantom, optimizer="asgd", estimator=estimator, metric="mi", samples=4096, stage=stage
    )
    assert phantom.score(result.transform) < (2.5 if stage == "deformable" else 4)


@pytest.mark.parametrize(
    ("optimizer", "metric"), [("adagrad", "auto"), ("sgd", "msd"), ("adam", "mi")]
)
def test_scaling_the_intensities_changes_nothing(phantom, optimizer, metric):
    def errors(factor):
        pair = [
            sitk.Cast(image + 1100, sitk.sitkFloat32) * factor
            for image in (phantom.fixed, phantom.moving)
        ]
        return phantom.errors(
            adagradreg.register(*pair, optimizer=optimizer, metric=metric).transform
        )

    np.testing.assert_allclose(errors(2**-12), errors(2**9), atol=0.01)


def test_lists_end_at_the_finest_level_and_their_first_value_repeats(phantom):
    result = register(phantom, quality="fast", steps=[2, 0.5], iterations=[3, 2], weights=[0.1, 0])
    levels = spline_levels(result)
    assert [level.gains for level in levels] == [(2, 2, 2)] * 3 + [(0.5, 0.5)]
    assert [level.regularizer > 0 for level in levels] == [True, True, True, False]


def test_aboarabs_recipe(phantom):
    result = register(phantom, preset="aboarab2021")
    history = spline_levels(result)
    np.testing.assert_allclose([level.gains[0] for level in history], [1e-2, 4e-3, 2e-3, 2e-3])
    np.testing.assert_allclose(
        [level.knot_mm for level in history], np.multiply([8, 4, 2, 1], 9 * 1.2397), rtol=1e-3
    )
    assert all(
        len(level.losses) <= most for level, most in zip(history, [300, 200, 100, 50], strict=True)
    )
    assert phantom.score(result.transform) < 2.5


def test_qiaos_recipe(phantom):
    result = register(phantom, preset="qiao2014")
    assert [
        (level.knot_mm, len(level.losses), level.regularizer) for level in spline_levels(result)
    ] == [
        (40, 500, 0),
        (20, 500, 0),
        (10, 500, 0),
    ]
    assert phantom.score(result.transform) < 4
    assert count_folds(result.transform, 4) == 0


@pytest.mark.real("popi")
def test_aboarabs_recipe_is_as_good_as_the_paper_on_popi():
    scores = [case.score(register(case, preset="aboarab2021").transform) for case in SETS["popi"]()]
    assert np.mean(scores) <= 1.89


@pytest.mark.real(*LUNGS)
@pytest.mark.parametrize("optimizer", catalog.OPTIMIZERS)
def test_each_optimizer_on_the_lung_with_the_most_motion(optimizer):
    case = landmark_case("lung-4")
    transform = register(case, preset="lung", optimizer=optimizer).transform
    assert case.score(transform) <= 1.6
    assert count_folds(transform, 3) == 0


def test_a_descent_that_runs_away_is_an_error_and_not_a_huge_spline(phantom):
    with pytest.raises(adagradreg.RegistrationError, match="diverged"):
        register(phantom, quality="fast", steps=[1e4])
