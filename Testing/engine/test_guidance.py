import csv

import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
import spoiling
from adagradreg import InputError
from adagradreg.core.geometry import Grid, fitted_motion, transformed
from adagradreg.core.transforms import map_points
from cases import centre_of, displaced
from folds import count_folds


@pytest.mark.parametrize("side", ["fixed", "moving"])
def test_what_a_mask_leaves_out_has_no_say(phantom, side):
    """The right half shows motion that the left does not share."""
    half = phantom.fixed.GetSize()[0] // 2
    other = sitk.Resample(
        phantom.fixed, sitk.TranslationTransform(3, (0, 0, 12)), defaultPixelValue=-1000
    )
    other[:half] = sitk.Resample(
        phantom.fixed, sitk.TranslationTransform(3, (0, 0, -8)), defaultPixelValue=-1000
    )[:half]
    for cut, expected_mm in [(slice(None, half - 2), 8), (slice(half + 2, None), -12)]:
        mask = phantom.fixed * 0
        mask[cut] = 1
        result = adagradreg.register(phantom.fixed, other, stage="rigid", **{f"{side}_mask": mask})
        np.testing.assert_allclose(result.record.linear.shift_lps_mm, (0, 0, expected_mm), atol=0.7)


def test_a_linear_start_counts_once_and_rescues_a_half_turn(phantom, result, tmp_path):
    motion = sitk.Euler3DTransform(centre_of(phantom.moving), np.pi, 0, 0, (300, 0, 0))
    sitk.WriteTransform(motion, tmp_path / "start.tfm")
    found = adagradreg.register(
        phantom.fixed, displaced(phantom.moving, motion), initial=tmp_path / "start.tfm"
    )
    error_mm = found.tre(phantom.fixed_lps, map_points(motion, phantom.moving_lps)).after.mean
    assert error_mm < result.tre().after.mean + 0.1


@pytest.mark.parametrize("form", ["result", "folder", "field"])
@pytest.mark.parametrize("stage", ["rigid", "deformable"])
def test_a_curved_start_counts_once(phantom, result, tmp_path, form, stage):
    result.save(tmp_path, also=["field"])
    initial = {"result": result, "folder": tmp_path, "field": tmp_path / "displacement.nrrd"}[form]
    again = adagradreg.register(phantom.fixed, phantom.moving, initial=initial, stage=stage)
    assert phantom.score(again.transform) < result.tre().after.mean + 0.1


def test_guides_are_met_without_folds_and_are_not_independent(phantom, result, tmp_path):
    guides = phantom.fixed_lps[:3], phantom.moving_lps[:3] + np.diag([7, -7, 7])
    guided = adagradreg.register(
        phantom.fixed,
        phantom.moving,
        fixed_landmarks=phantom.fixed_lps,
        moving_landmarks=phantom.moving_lps,
        initial=result,
        fixed_guides=guides[0],
        moving_guides=guides[1],
    )
    assert guided.tre(*guides).after.max < 1
    assert count_folds(guided.transform, 3) == 0
    assert np.flatnonzero(~guided.tre().independent).tolist() == [0, 1, 2]
    guided.save(tmp_path)
    with (tmp_path / "tre.csv").open() as file:
        assert [row["note"] for row in csv.DictReader(file)][2:4] == ["not independent", ""]
    later = adagradreg.register(phantom.fixed, phantom.moving, initial=tmp_path, quality="fast")
    assert not later.tre(*guides).independent.any()


def test_guides_find_a_start_that_the_search_cannot(phantom):
    motion = sitk.Euler3DTransform(centre_of(phantom.moving), 0, np.pi, 0)
    moving_lps = map_points(motion, phantom.moving_lps)
    found = adagradreg.register(
        phantom.fixed,
        displaced(phantom.moving, motion),
        fixed_guides=phantom.fixed_lps[:4],
        moving_guides=moving_lps[:4],
    )
    assert found.tre(phantom.fixed_lps, moving_lps).after.mean < 1.5


def test_guides_that_cannot_be_met_are_reported_and_fold_nothing(phantom):
    points = phantom.fixed_lps[0] + np.array([[0, 0, 0], [1, 0, 0]])
    targets = phantom.moving_lps[0] + np.array([[15, 0, 0], [-15, 0, 0]])
    torn = adagradreg.register(
        phantom.fixed, phantom.moving, fixed_guides=points, moving_guides=targets
    )
    assert "guides could not be met" in str(torn.verdict)
    assert count_folds(torn.transform, 3) == 0


def test_a_chosen_structure_moves_as_one_body(phantom, result):
    body = spoiling.ball(phantom.fixed, phantom.fixed_lps[0], 25)
    points = Grid.of(body).points_lps()[sitk.GetArrayViewFromImage(body).ravel() > 0]

    def bend_mm(transform):
        mapped = map_points(transform, points)
        rigidly = transformed(fitted_motion(points, mapped, "rigid"), points)
        return np.linalg.norm(mapped - rigidly, axis=1).max()

    kept = adagradreg.register(phantom.fixed, phantom.moving, rigid=body)
    assert bend_mm(kept.transform) < 0.5 < 2 < bend_mm(result.transform)
    assert count_folds(kept.transform, 3) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda case: {"fixed_mask": case.fixed * 0}, "fixed mask is empty"),
        (lambda case: {"moving_mask": case.moving}, "not a label map"),
        (lambda case: {"rigid": (case.fixed > 0, "bone")}, "no structure 'bone'; use one of 1"),
        (lambda case: {"fixed_mask": spoiling.ball(case.fixed, case.fixed_lps[0], 6)}, "enlarge"),
        (lambda case: {"fixed_guides": case.fixed_lps}, "moving guides are missing"),
        (lambda case: {"fixed_guides": [0, 0, 0], "moving_guides": [0, 0, 999]}, "outside"),
        (lambda case: {"initial": sitk.ScaleTransform(3, (-1, 1, 1))}, "mirrors"),
        (lambda case: {"initial": case.fixed}, "no displacement field"),
        (lambda case: {"initial": "absent.h5"}, "does not exist"),
    ],
)
def test_bad_guidance_names_its_cause(phantom, make, message):
    with pytest.raises(InputError, match=message):
        adagradreg.register(phantom.fixed, phantom.moving, **make(phantom))
