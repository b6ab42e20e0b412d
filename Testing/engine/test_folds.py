import numpy as np
import SimpleITK as sitk
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from adagradreg.core.geometry import Box, Grid
from adagradreg.core.progress import Monitor
from adagradreg.core.transforms import Spline, compose, decompose
from adagradreg.numerics import spline
from adagradreg.registration.extension import extended
from adagradreg.registration.unfolding import unfolded
from folds import count_folds, determinants

REGION = Box(np.zeros(3), np.array([40.0, 50, 60]))
KNOTS = spline.knots_over(REGION, np.full(3, 10.0))


def as_transform(coefficients, knots):
    grid = Grid(knots.shape[::-1], (10, 10, 10), tuple(knots.first_mm[::-1]), tuple(np.eye(3).flat))
    return compose(np.eye(4), Spline(grid, coefficients.flip(0).numpy()))


def wild(seed, size_mm, shift_mm=0):
    field = np.random.default_rng(seed).normal(size=(3, *KNOTS.shape))
    field = ndimage.gaussian_filter(field, (0, 0.7, 0.7, 0.7))
    coefficients = torch.from_numpy(field * size_mm / field.std() + shift_mm).float()
    return extended(coefficients, KNOTS, REGION.grown(25))


def test_the_fold_counter_agrees_with_simpleitk():
    coefficients, knots = wild(0, 8)
    transform = as_transform(coefficients, knots)
    found = np.array(list(determinants(transform, 2)))
    origin = (knots.first_mm[::-1] + 10).tolist()
    field = sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat64, found.shape[::-1], origin, (2, 2, 2)
    )
    expected = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field))
    assert count_folds(transform, 2) > 100
    np.testing.assert_allclose(found, expected, atol=0.3)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.floats(5, 15), st.floats(-40, 40))
def test_no_spline_folds_after_unfolding(seed, size_mm, shift_mm):
    coefficients, knots = wild(seed, size_mm, shift_mm)
    assert count_folds(as_transform(unfolded(coefficients, knots, Monitor()), knots), 1.7) == 0


def test_a_large_smooth_motion_is_left_alone_and_tapers_without_folds():
    coefficients, knots = wild(1, 0.5, 30)
    torch.testing.assert_close(unfolded(coefficients, knots, Monitor()), coefficients)
    transform = as_transform(coefficients, knots)
    np.testing.assert_allclose(transform.TransformPoint((-25, -25, -25)), 5, atol=2)
    assert count_folds(transform, 3) == 0


def test_a_saved_spline_ends_in_three_rings_of_zeros(result):
    coefficients = decompose(result.transform)[1].coefficients_lps
    assert np.abs(coefficients).max() > 5
    coefficients[:, 3:-3, 3:-3, 3:-3] = 0
    assert not coefficients.any()
