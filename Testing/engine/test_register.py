"""Whole registrations of the phantom."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import adagradreg
import distortions
from adagradreg.core.geometry import Grid
from adagradreg.core.transforms import map_points
from adagradreg.numerics import kernels
from cases import centre_of, displaced, landmark_case
from folds import count_folds

# A third of the phantom's voxel.
GOOD_MM = 1.3


def transform_of(case, **chosen):
    return adagradreg.register(case.fixed, case.moving, **chosen).transform


def test_defaults_recover_the_breathing(phantom, result):
    assert result.tre().before.mean > 10
    assert result.tre().after.mean == pytest.approx(phantom.score(result.transform))
    assert result.tre().after.mean < GOOD_MM
    assert result.record.metric.name == "lcc"
    assert count_folds(result.transform, 3) == 0


@pytest.mark.parametrize(
    ("chosen", "limit_mm"),
    [
        ({"metric": "lcc2"}, GOOD_MM),
        ({"metric": "mind"}, GOOD_MM),
        ({"metric": "ncc"}, 3),
        ({"regularizer": "diffusion"}, GOOD_MM),
        ({"preset": "lung"}, GOOD_MM),
        ({"quality": "fast"}, 2.5),
        ({"quality": "fine"}, GOOD_MM),
    ],
    ids=str,
)
def test_every_choice_registers(phantom, chosen, limit_mm):
    assert phantom.score(transform_of(phantom, **chosen)) < limit_mm


def test_the_same_images_give_the_same_transform_whatever_the_landmarks(phantom, result):
    wrong = {"fixed_landmarks": phantom.fixed_lps, "moving_landmarks": phantom.moving_lps[::-1]}
    assert transform_of(phantom, **wrong).GetParameters() == result.transform.GetParameters()


def test_the_recorded_metric_reproduces_auto(phantom, result):
    again = transform_of(phantom, metric=result.record.metric.name)
    assert again.GetParameters() == result.transform.GetParameters()


def test_without_numba_the_result_is_as_good(phantom, result, monkeypatch):
    monkeypatch.setattr(kernels, "available", lambda: False)
    assert phantom.score(transform_of(phantom)) == pytest.approx(result.tre().after.mean, abs=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
def test_the_gpu_is_chosen_and_agrees_with_the_cpu(phantom, result):
    assert result.record.device.startswith("cuda")
    on_cpu = phantom.score(transform_of(phantom, device="cpu"))
    assert result.tre().after.mean == pytest.approx(on_cpu, abs=0.05)


@pytest.mark.parametrize(
    "remap", [lambda m: sitk.Abs(m + 450), lambda m: 0 - m], ids=["folded", "inverted"]
)
def test_two_contrasts_need_no_setting(phantom, remap):
    result = adagradreg.register(phantom.fixed, remap(phantom.moving))
    assert (result.record.metric.coarse, result.record.metric.name) == ("mind", "lcc2")
    assert phantom.score(result.transform) < 1.5 * GOOD_MM


def test_stiffness_smooths(phantom):
    def roughness(stiffness):
        transform = sitk.CompositeTransform(
            transform_of(phantom, stiffness=stiffness, quality="fast")
        )
        spline = transform.GetBackTransform()
        return (map_points(spline, phantom.fixed_lps) - phantom.fixed_lps).std(axis=0).sum()

    assert roughness(30) < 0.5 * roughness(1)


ORIENTATIONS = [
    "".join(letters)
    for axes in itertools.permutations(["LR", "PA", "SI"])
    for letters in itertools.product(*axes)
]


@settings(max_examples=4)
@given(st.sampled_from(ORIENTATIONS), st.sampled_from(ORIENTATIONS))
def test_the_order_of_the_voxels_does_not_matter(phantom, result, fixed_code, moving_code):
    fixed = sitk.DICOMOrient(phantom.fixed, fixed_code)
    other = adagradreg.register(fixed, sitk.DICOMOrient(phantom.moving, moving_code))
    np.testing.assert_allclose(
        other.tre(phantom.fixed_lps, phantom.moving_lps).residuals_lps,
        result.tre().residuals_lps,
        atol=0.01,
    )
    difference = sitk.DICOMOrient(other.warped, "LPS") - result.warped
    assert np.abs(sitk.GetArrayFromImage(difference)).mean() < 0.1


@pytest.mark.parametrize(
    "name", ["oblique", "a metre apart", "turned about L in the header", "unsigned", "mouse"]
)
def test_distorted_pairs_register_as_well(phantom, result, name):
    def register(fixed, moving):
        return adagradreg.register(fixed, moving).transform

    assert distortions.rise_mm(name, phantom, result.transform, register) < 0.1


@pytest.mark.real("lung-1")
@pytest.mark.parametrize(
    "name",
    [
        "40 mm of added motion",
        "10 mm slices",
        "a thin slab",
        "a small field of view",
        "half overlapping",
        "a hot spot",
        "a bias field",
        "NaN and infinite voxels",
        "metal",
    ],
)
def test_hard_scans_of_a_real_lung(name):
    def register(fixed, moving):
        return adagradreg.register(fixed, moving).transform

    assert distortions.rise_mm(name, *clean_lung(), register) < distortions.DISTORTIONS[name][1]


@functools.cache
def clean_lung():
    case = landmark_case("lung-1")
    return case, adagradreg.register(case.fixed, case.moving).transform


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_every_pixel_type_registers_and_is_kept(phantom, kind):
    def converted(image):
        values = (sitk.GetArrayFromImage(image).clip(-1000, 260) + 1000) // 10
        return Grid.of(image).place(sitk.GetImageFromArray(values.astype(kind)))

    moving = converted(phantom.moving)
    found = adagradreg.register(converted(phantom.fixed), moving, quality="fast")
    assert phantom.score(found.transform) < 2.5
    assert found.warped.GetPixelID() == moving.GetPixelID()


@settings(max_examples=4)
@given(st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(2.5, 4)] * 3))
def test_any_grid_of_the_same_anatomy_gives_the_same_mapping(phantom, result, angles, spacing):
    axes = np.reshape(sitk.Euler3DTransform((0, 0, 0), *angles).GetMatrix(), (3, 3))
    reach_mm = np.abs(axes.T) @ np.multiply(phantom.moving.GetSize(), phantom.moving.GetSpacing())
    origin = centre_of(phantom.moving) - axes @ reach_mm / 2
    grid = (reach_mm // spacing).astype(int).tolist(), sitk.Transform(), sitk.sitkBSpline
    moving = sitk.Resample(phantom.moving, *grid, origin, spacing, axes.ravel(), -1000)
    mapped = map_points(adagradreg.register(phantom.fixed, moving).transform, phantom.fixed_lps)
    # Each is a quarter of a voxel from the truth.
    assert result.tre(phantom.fixed_lps, mapped).after.median < 0.4 * phantom.fixed.GetSpacing()[0]
    assert (
        np.linalg.norm(mapped - phantom.moving_lps, axis=1).mean() < result.tre().after.mean + 0.3
    )


@pytest.mark.parametrize("stage", ["rigid", "affine", "deformable"])
def test_a_rigid_motion_is_found_and_reported(phantom, stage):
    motion = sitk.Euler3DTransform(centre_of(phantom.fixed), *np.radians([6, -4, 9]), (12, -7, 20))
    motion.SetComputeZYX(True)
    result = adagradreg.register(phantom.fixed, displaced(phantom.fixed, motion), stage=stage)
    linear = result.record.linear
    assert linear.kind == ("affine" if stage == "affine" else "rigid")
    np.testing.assert_allclose(linear.shift_lps_mm, (12, -7, 20), atol=0.3)
    np.testing.assert_allclose(linear.angles_lps_degrees, (6, -4, 9), atol=0.2)
    assert result.tre(phantom.fixed_lps, map_points(motion, phantom.fixed_lps)).after.max < 0.5
    assert isinstance(result.transform, sitk.CompositeTransform) == (stage == "deformable")


def test_a_position_that_is_right_is_kept(phantom):
    linear = adagradreg.register(phantom.fixed, phantom.fixed).record.linear
    assert linear.kind == "rigid"
    np.testing.assert_allclose([linear.shift_lps_mm, linear.angles_lps_degrees], 0, atol=1e-9)


def test_affine_is_taken_where_it_clearly_helps_unless_told_not_to(phantom):
    larger = sitk.Image(phantom.fixed)
    larger.SetSpacing((4.6, 4, 3.6))
    linear = adagradreg.register(phantom.fixed, larger, quality="fast").record.linear
    assert linear.kind == "affine"
    np.testing.assert_allclose(linear.scales, (1.15, 1, 0.9), atol=0.01)
    rigid = adagradreg.register(phantom.fixed, larger, stage="rigid").record.linear
    np.testing.assert_allclose(rigid.scales, 1)


@pytest.mark.parametrize("outside", [0, -1000])
def test_the_outline_of_a_plain_block_is_no_padding(outside):
    voxels = np.full((40, 40, 40), outside, np.int16)
    voxels[12:28, 10:30, 8:30] = 100
    fixed, moving = (
        sitk.GetImageFromArray(v) for v in (voxels, np.roll(voxels, (1, -2, 3), (0, 1, 2)))
    )
    assert adagradreg.register(fixed, moving).tre([[20, 20, 20]], [[23, 18, 21]]).after.max < 0.3


def test_voxels_that_are_not_numbers_give_no_force(phantom):
    voxels = sitk.GetArrayFromImage(phantom.moving).astype(np.float32)
    voxels[:6], voxels[30, 30, 5] = np.nan, np.inf
    moving = sitk.GetImageFromArray(voxels)
    moving.CopyInformation(phantom.moving)
    assert phantom.score(transform_of(replace(phantom, moving=moving))) < GOOD_MM


def test_progress_rises_to_one_and_names_the_levels(phantom):
    seen = []
    transform_of(phantom, progress=seen.append, quality="fast")
    fractions = [progress.fraction for progress in seen]
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert fractions == sorted(fractions)
    assert "Level 2 of 4" in {progress.message for progress in seen}


@pytest.mark.parametrize("when", [0, 0.5, 0.95])
def test_cancel_ends_the_run_at_once(phantom, when):
    seen = [0]
    with pytest.raises(adagradreg.Cancelled):
        transform_of(
            phantom, progress=lambda p: seen.append(p.fraction), cancel=lambda: seen[-1] >= when
        )
    assert sum(fraction >= when for fraction in seen) == 1
