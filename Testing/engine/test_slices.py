"""2D images and single slices."""

import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
from adagradreg import InputError
from adagradreg.core.geometry import Grid
from cases import DATA, histology


@pytest.fixture(scope="module")
def pictures():
    """A colour picture, a turned and bent copy, and the true transform."""
    random = np.random.default_rng(0)
    planes = [sitk.GetImageFromArray(random.random((150, 180))) for _ in range(3)]
    smooth = [sitk.RescaleIntensity(sitk.SmoothingRecursiveGaussian(p, 3)) for p in planes]
    moving = sitk.Compose([sitk.Cast(plane, sitk.sitkUInt8) for plane in smooth])
    moving.SetSpacing((0.5, 0.6))
    bend = sitk.BSplineTransformInitializer(moving, (3, 3))
    bend.SetParameters(random.normal(0, 2, bend.GetNumberOfParameters()).tolist())
    truth = sitk.CompositeTransform([sitk.Euler2DTransform((45, 45), 0.15, (3, -2)), bend])
    return sitk.Resample(moving, truth), moving, truth


POINTS = np.random.default_rng(0).uniform(25, 65, (30, 2))


def mapped(transform, points):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def test_pictures_stay_2d_and_in_colour_through_every_output(pictures, tmp_path):
    fixed, moving, truth = pictures
    lists = {"fixed_landmarks": POINTS, "moving_landmarks": mapped(truth, POINTS)}
    made = adagradreg.register(fixed, moving, **lists)
    made.save(tmp_path, also=["inverse", "field", "jacobian"])
    for result in (made, adagradreg.load(tmp_path)):
        there = mapped(result.transform, POINTS)
        errors = np.linalg.norm(there - lists["moving_landmarks"], axis=1)
        assert errors.mean() == pytest.approx(result.tre().after.mean)
        assert errors.mean() < 0.15
        assert result.verdict.status == "pass"
        np.testing.assert_allclose(result.apply(POINTS, to="moving"), there, atol=1e-3)
        np.testing.assert_allclose(mapped(result.inverse(), there), POINTS, atol=0.05)
        expected = sitk.Resample(moving, fixed, result.transform)
        for warped in (result.warped, result.apply(moving)):
            own, other = (sitk.GetArrayFromImage(i)[40:-40, 40:-40] for i in (warped, expected))
            np.testing.assert_allclose(own.astype(int), other, atol=1)
    field = sitk.DisplacementFieldTransform(sitk.ReadImage(tmp_path / "displacement.nrrd"))
    np.testing.assert_allclose(mapped(field, POINTS), there, atol=0.05)


@pytest.mark.parametrize("form", ["foreign", "own"])
def test_a_picture_takes_every_correction(pictures, form):
    fixed, moving, truth = pictures
    mask, body = (sitk.Image(fixed.GetSize(), sitk.sitkUInt8) for _ in range(2))
    mask[30:150, 25:125] = body[20:30, 20:30] = 1
    for region in (mask, body):
        region.CopyInformation(fixed)
    result = adagradreg.register(
        fixed,
        moving,
        initial=truth if form == "foreign" else adagradreg.register(fixed, moving),
        fixed_mask=mask,
        rigid=body,
        fixed_guides=POINTS[:3],
        moving_guides=mapped(truth, POINTS[:3]),
        fixed_segmentation=mask,
        moving_segmentation=mask,
    )
    assert result.tre(POINTS, mapped(truth, POINTS)).after.mean < 0.15
    assert 1 < result.evidence.structures[0].mean_distance_mm < 10


@pytest.mark.parametrize("axis", range(3))
def test_a_single_slice_moves_in_its_own_plane(phantom, axis):
    cut, shift = [slice(None)] * 3, np.roll([0, 6.0, -9], axis)
    middle = phantom.fixed.GetSize()[axis] // 2 + 8
    cut[axis] = slice(middle, middle + 1)
    moved = sitk.Resample(
        phantom.fixed, sitk.TranslationTransform(3, -shift), defaultPixelValue=-1000
    )
    fixed, moving = phantom.fixed[tuple(cut)], moved[tuple(cut)]
    result = adagradreg.register(fixed, moving)
    points = Grid.of(fixed).points_lps()[sitk.GetArrayViewFromImage(fixed).ravel() > -500]
    errors = mapped(result.transform, points) - points - shift
    assert np.abs(errors[:, axis]).max() < 1e-6
    assert np.linalg.norm(errors, axis=1).mean() < fixed.GetSpacing()[0] / 3
    assert Grid.of(result.warped) == Grid.of(fixed)


def test_a_slice_is_not_registered_to_a_volume_or_across_planes(phantom):
    with pytest.raises(
        InputError, match="moving image is a single slice and the fixed image a volume"
    ):
        adagradreg.register(phantom.fixed, phantom.moving[:, :, 20])
    with pytest.raises(InputError, match="different planes"):
        adagradreg.register(phantom.fixed[:, 20:21], phantom.moving[:, :, 20:21])


@pytest.mark.real("histology")
def test_two_stains_with_imagejs_landmarks():
    folder, case = DATA / "histology", histology()
    lists = {f"{side}_landmarks": folder / f"{side}.csv" for side in ("fixed", "moving")}
    result = adagradreg.register(folder / "fixed.jpg", folder / "moving.jpg", **lists)
    pixel_mm = case.fixed.GetSpacing()[0]
    assert result.tre().before.mean / pixel_mm == pytest.approx(76.4, abs=0.05)
    assert result.tre().after.mean / pixel_mm < 8
    assert result.verdict.status != "fail"
    assert result.warped.GetPixelID() == sitk.sitkVectorUInt8


def test_another_programs_2d_transform_is_checked_as_it_is(pictures):
    fixed, moving, truth = pictures
    assert adagradreg.check(fixed, moving, truth).status == "pass"
    field = sitk.TransformToDisplacementField(truth, size=fixed.GetSize(), outputSpacing=(0.5, 0.6))
    field[70, 70] = tuple(np.add(field[70, 70], (1, 0)))
    assert "The transform folds" in str(adagradreg.check(fixed, moving, field))
