import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
import distortions
from adagradreg.core.geometry import Grid

voxels = sitk.GetArrayFromImage


@pytest.fixture(scope="module", params=["deformable", "rigid"])
def skewed(request, phantom):
    """A result between two oblique, differently ordered grids that overlap in part."""
    case = distortions.oblique(distortions.reordered(phantom))
    moving = case.moving[8:, :-10, :]
    return (
        case.fixed,
        moving,
        adagradreg.register(case.fixed, moving, stage=request.param, quality="fast"),
    )


def test_the_warped_image_is_simpleitks_with_air_outside(skewed):
    fixed, moving, result = skewed
    expected = sitk.Resample(
        moving, fixed, result.transform, sitk.sitkLinear, -1000, sitk.sitkFloat32
    )
    assert Grid.of(result.warped) == Grid.of(fixed)
    assert result.warped.GetPixelID() == sitk.sitkInt16
    assert np.mean(voxels(expected) == -1000) > 0.1
    # Rounding can put a voxel on either side of the image's border.
    assert np.mean(np.abs(voxels(result.warped) - voxels(expected)) > 0.6) < 1e-4


def test_labels_are_simpleitks_nearest_neighbours(skewed):
    fixed, moving, result = skewed
    labels = sitk.Cast(moving > -500, sitk.sitkUInt32) * 100_000_001 + 7
    expected = sitk.Resample(labels, fixed, result.transform, sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(voxels(result.warp(labels, labels=True)), voxels(expected))


@pytest.mark.parametrize(
    "kind", ["uint8", "int8", "uint16", "int32", "uint32", "int64", "float32", "float64"]
)
def test_every_pixel_type_is_kept(phantom, result, kind):
    top = 100 if np.dtype(kind).itemsize < 4 or kind == "float32" else 2**30 + 1
    image = sitk.GetImageFromArray(np.where(voxels(phantom.moving) > -500, top, 3).astype(kind))
    image.CopyInformation(phantom.moving)
    warped = voxels(result.warp(image))
    assert warped.dtype == kind
    assert (warped.min(), warped.max()) == pytest.approx((3, top), abs=1e-4, rel=0)


@pytest.mark.parametrize(
    ("stored", "air"),
    [
        (lambda ct: ct, -1000),
        (lambda ct: sitk.ConstantPad(ct, (9, 9, 0), (9, 9, 0), -3024), -1000),
        (lambda ct: sitk.Cast(sitk.Clamp(ct + 1000, lowerBound=0), sitk.sitkUInt16), 0),
        (lambda ct: sitk.Clamp(ct, lowerBound=-1000) + 1024, 24),
        (lambda ct: sitk.Abs(sitk.Clamp(ct, lowerBound=-1000) + 450), 550),
    ],
    ids=["CT", "padded CT", "unsigned CT", "CT plus 1024", "bright background"],
)
def test_what_is_not_covered_gets_the_background(phantom, result, stored, air):
    lower_half = stored(phantom.moving)[:, :, :36]
    assert (voxels(result.warp(lower_half))[-10:] == air).all()


def test_inputs_are_not_changed_and_later_edits_do_not_leak_in(phantom):
    fixed, moving = phantom.fixed + 0, phantom.moving + 0
    fixed.SetMetaData("0010|0010", "A name")
    moving.SetMetaData("0010|0010", "A name")
    result = adagradreg.register(fixed, moving, quality="fast")
    assert (sitk.Hash(fixed), sitk.Hash(moving)) == (
        sitk.Hash(phantom.fixed),
        sitk.Hash(phantom.moving),
    )
    moving *= 0
    assert sitk.Hash(result.warped) == sitk.Hash(result.warp(phantom.moving))
    assert not result.warped.GetMetaDataKeys()
