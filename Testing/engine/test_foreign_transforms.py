"""Other programs' transforms: read or refused, and judged as they are."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
import distortions
import spoiling
from adagradreg import InputError, RegistrationError
from adagradreg.core.geometry import Grid
from adagradreg.core.parcels import Motion, Spline
from adagradreg.core.transforms import compose, determinants_at, map_points
from adagradreg.files.images import image_on
from adagradreg.files.transforms import as_transform
from adagradreg.quality.folds import jacobian_as_given
from adagradreg.registration.fit_bspline import extend_bspline, fit_within
from adagradreg.registration.inverse import invert
from adagradreg.registration.mapping import carry_points

GRID = Grid((9, 10, 11), (2, 3, 4), (0, 0, 0), tuple(np.eye(3).ravel().tolist()))
SHIFT = np.array([5.0, -4, 3])
MATRIX = "1 0 0 5\n0 1 0 -4.5e0\n0 0 1 3\n0 0 0 1\n"


def warp_file(path, shape=(9, 10, 11, 1, 3), intent="vector", name=""):
    image = nibabel.Nifti1Image(np.broadcast_to(SHIFT, shape), np.diag([-2, -3, 4, 1]))
    image.header.set_intent(intent, name=name)
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize(("intent", "signs"), [("vector", 1), ("displacement vector", [-1, -1, 1])])
def test_itks_and_niftis_own_fields_are_read(tmp_path, intent, signs):
    found = as_transform(warp_file(tmp_path / "a.nii.gz", intent=intent), "transform", GRID)
    np.testing.assert_allclose(found.TransformPoint((4, 6, 8)), SHIFT * signs + (4, 6, 8))


@pytest.mark.parametrize(
    ("options", "maker"),
    [
        ({"name": "NREG_TRANS"}, "NiftyReg"),
        ({"name": "Mapping"}, "SPM"),
        ({"shape": (9, 10, 11, 3), "intent": 2006}, "FSL"),
        ({"shape": (9, 10, 11, 3), "intent": 0}, "FSL and MRtrix"),
    ],
)
def test_other_programs_fields_are_refused_by_name(tmp_path, options, maker):
    path = warp_file(tmp_path / "a.nii", **options)
    for source in (path, sitk.ReadImage(path)):
        with pytest.raises(InputError, match=maker):
            as_transform(source, "transform", GRID)


def test_a_field_in_ras_is_not_taken_for_lps(tmp_path):
    header = {"space": "RAS", "kinds": ["vector", *["domain"] * 3]}
    header["space directions"] = np.vstack([[np.nan] * 3, np.eye(3)])
    nrrd.write(str(tmp_path / "a.nrrd"), np.ones((3, 9, 9, 9)), header)
    with pytest.raises(InputError, match="RAS"):
        as_transform(tmp_path / "a.nrrd", "transform", GRID)


@pytest.mark.parametrize(
    ("name", "text", "maker"),
    [
        ("flirt.mat", MATRIX, "FSL"),
        ("aladin.txt", MATRIX, "NiftyReg"),
        ("a.xfm", "MNI Transform File\nTransform_Type = Linear;\n", "MNI"),
        ("a.lta", "type = 1\n", "FreeSurfer"),
        ("TransformParameters.0.txt", '(Transform "EulerTransform")\n', "elastix"),
    ],
)
def test_other_programs_matrices_are_refused_by_name(tmp_path, name, text, maker):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=maker):
        as_transform(tmp_path / name, "transform", GRID)


@pytest.mark.parametrize("last", [0, 1e-9, np.nan])
def test_a_singular_or_invalid_matrix_is_refused(phantom, last):
    flattening = sitk.AffineTransform([1, 0, 0, 0, 1, 0, 0, 0, last], [0, 0, 0])
    with pytest.raises(InputError, match="singular"):
        adagradreg.check(phantom.fixed, phantom.moving, flattening)


def pinched(grid, place_lps, strength):
    """Return a field in which one voxel moves towards its neighbour, by so many voxels."""
    vectors = np.zeros((*grid.size[::-1], 3))
    vectors[grid.nearest_voxels(place_lps[None])] = strength * grid.array_index_to_lps[:3, 2]
    return sitk.DisplacementFieldTransform(image_on(grid, vectors))


@pytest.mark.parametrize("strength", [0.9, 1.1])
@pytest.mark.parametrize("chain", ["alone", "after a shift", "before a turn", "with a spline"])
def test_a_fold_of_one_cell_finer_than_the_images_is_found(phantom, result, chain, strength):
    place = phantom.fixed_lps[0]
    fine = Grid(
        (40,) * 3,
        (1, 1.2, 0.8),
        tuple(place - 20),
        distortions.oblique(phantom).fixed.GetDirection(),
    )
    field = pinched(fine, fine.corners_lps().mean(axis=0), strength)
    parts = {
        "alone": [field],
        "after a shift": [field, sitk.TranslationTransform(3, SHIFT)],
        "before a turn": [sitk.Euler3DTransform(place, 0, 0, 0.1), field],
        "with a spline": [result.transform, field],
    }
    verdict = adagradreg.check(phantom.fixed, phantom.moving, sitk.CompositeTransform(parts[chain]))
    assert ("The transform folds" in str(verdict)) == (strength > 1)
    if strength > 1 or chain != "with a spline":
        assert verdict.evidence.jacobian.min == pytest.approx(1 - strength, abs=0.01)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("size_mm", [2, 60])
def test_a_b_splines_jacobian_is_that_of_simpleitks_own_mapping(phantom, order, size_mm):
    spline = sitk.BSplineTransformInitializer(phantom.fixed, (30, 30, 30), order)
    numbers = np.zeros(spline.GetNumberOfParameters())
    count = 30 + order
    numbers[np.ravel_multi_index((15, 15, 15), (count,) * 3)] = size_mm
    spline.SetParameters(numbers.tolist())
    grid = Grid.of(phantom.fixed)
    around = np.random.default_rng(0).uniform(-20, 20, (20_000, 3)) + grid.corners_lps().mean(
        axis=0
    )
    lowest = determinants_at(spline, around, 0.01).min()
    found = jacobian_as_given("cpu", spline, grid, grid)
    assert found.min - 1 == pytest.approx(lowest - 1, rel=0.15)
    assert (found.folded_share > 0) == (lowest < 0) == (size_mm == 60)


def test_a_fold_outside_the_overlap_is_no_fault(phantom):
    grid = Grid.of(phantom.fixed)
    field = pinched(grid, grid.points_lps()[-20_000], 3)
    lower = Grid.of(phantom.fixed[:, :, :30])
    assert jacobian_as_given("cpu", field, grid, lower).min == 1
    assert jacobian_as_given("cpu", field, grid, grid).min < 0


def test_our_own_field_gets_the_transforms_verdict(phantom, result):
    verdict = adagradreg.check(phantom.fixed, phantom.moving, result.displacement_field())
    assert verdict.status == result.verdict.status


def test_overlap_is_measured_through_detail_that_no_coarse_spline_has(phantom):
    grid, own = Grid.of(phantom.fixed), spoiling.ball(phantom.fixed, phantom.fixed_lps[0], 14)
    vectors = np.zeros((*grid.size[::-1], 3))
    vectors[::2, :, :, 0], vectors[1::2, :, :, 0] = 8, -8
    field = sitk.DisplacementFieldTransform(image_on(grid, vectors))
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(own, sitk.Resample(own, field, sitk.sitkNearestNeighbor))
    contours = {"fixed_segmentation": own, "moving_segmentation": own}
    (found,) = adagradreg.check(phantom.fixed, phantom.fixed, field, **contours).evidence.structures
    assert found.dice == pytest.approx(overlap.GetDiceCoefficient(), abs=1e-6)
    assert found.dice < 0.7


def test_a_fitted_initial_transform_reports_its_residual(phantom, result):
    rough = pinched(Grid.of(phantom.fixed), phantom.fixed_lps[0], 0)
    found = adagradreg.register(phantom.fixed, phantom.moving, initial=rough, quality="fast")
    assert "fitted with a B-spline, to within" in found.record.readings["initial"]


def test_a_fit_that_cannot_come_close_says_so(monkeypatch):
    monkeypatch.setattr("adagradreg.registration.fit_bspline._MOST_KNOTS", 100_000)
    noise = image_on(GRID, np.random.default_rng(0).normal(0, 3, (*GRID.size[::-1], 3)))
    with pytest.raises(RegistrationError, match="No B-spline comes within"):
        fit_within(sitk.DisplacementFieldTransform(noise), GRID, 0.2)


def test_a_b_spline_with_a_moving_border_is_extended_exactly_and_inverts(phantom):
    grid, random = Grid.of(phantom.fixed), np.random.default_rng(0)
    given = sitk.BSplineTransformInitializer(phantom.fixed, (20, 20, 20))
    knots = Grid.of(given.GetCoefficientImages()[0])
    numbers = random.normal(0, 1.5, (3, *knots.size[::-1])) + 6 * SHIFT[:, None, None, None]
    given.SetParameters(numbers.ravel().tolist())
    own = extend_bspline(Motion(np.eye(4), Spline(knots, numbers)), grid.corners_lps(True))
    points = grid.points_lps()[::101]
    there = map_points(given, points)
    np.testing.assert_allclose(map_points(own, points), there, atol=1e-6)
    np.testing.assert_allclose(carry_points(own, there, backward=True), points, atol=0.02)


def test_an_inversion_that_does_not_converge_says_so():
    knots = Grid((16,) * 3, (10,) * 3, (0, 0, 0), GRID.direction)
    numbers = np.pad(
        np.random.default_rng(0).normal(0, 60, (3, 10, 10, 10)), [(0, 0), *[(3, 3)] * 3]
    )
    folded = compose(np.eye(4), Spline(knots, numbers))
    with pytest.raises(RegistrationError, match="did not converge"):
        carry_points(folded, knots.points_lps(), backward=True)
    numbers = np.zeros_like(numbers)
    numbers[0, 8, 8, 8] = 50
    folded, small = compose(np.eye(4), Spline(knots, numbers)), knots.part((slice(8, 10),) * 3)
    with pytest.raises(RegistrationError, match="did not converge"):
        invert("cpu", folded, small, knots)
