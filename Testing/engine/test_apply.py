import importlib

import numpy as np
import pytest
import SimpleITK as sitk
from vtkmodules.vtkFiltersSources import vtkSphereSource

import adagradreg
import spoiling
from adagradreg import InputError
from adagradreg.cli import main
from adagradreg.core.geometry import Grid
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.transforms import map_points
from adagradreg.core.voxel_kinds import kind_of
from adagradreg.files.images import image_on
from adagradreg.files.landmarks import write_landmarks
from adagradreg.files.models import FORMATS
from cases import DATA


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    result.save(folder, also=["inverse", "field", "jacobian"])
    return folder


@pytest.fixture(scope="module")
def anywhere(phantom):
    corners = Grid.of(phantom.fixed).points_lps()[[0, -1]]
    return np.random.default_rng(0).uniform(*np.sort(corners, axis=0), (3000, 3))


def test_the_saved_inverse_undoes_the_transform_wherever_the_images_overlap(
    result, saved, anywhere
):
    there = map_points(result.transform, anywhere)
    back = map_points(sitk.ReadTransform(saved / "inverse.h5"), there)
    shared = result.record.moving_grid.contains(there)
    assert np.linalg.norm(back - anywhere, axis=1)[shared].max() < 0.2


def test_the_field_is_exact_at_its_points_and_close_between(result, saved, anywhere):
    image = sitk.ReadImage(saved / "displacement.nrrd")
    at_points = Grid.of(image).points_lps()[::997]
    field = sitk.DisplacementFieldTransform(image)
    for points, bound_mm in [(at_points, 1e-5), (anywhere, 0.2)]:
        gaps = map_points(field, points) - map_points(result.transform, points)
        assert np.linalg.norm(gaps, axis=1).max() < bound_mm


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".csv"])
def test_points_go_the_way_that_points_need(phantom, saved, tmp_path, suffix):
    names = tuple(f"P {n}" for n in range(len(phantom.fixed_lps)))
    ways = {
        "fixed": (phantom.moving_lps, phantom.fixed_lps),
        "moving": (phantom.fixed_lps, phantom.moving_lps),
    }
    for to, (start_lps, end_lps) in ways.items():
        source, target = tmp_path / f"in{suffix}", tmp_path / f"{to}{suffix}"
        write_landmarks(Landmarks(np.vstack([start_lps[:-1], [np.nan] * 3]), names), source)
        assert main(["apply", str(saved), str(source), "-o", str(target), "--to", to]) == 0
        carried = adagradreg.read_landmarks(target)
        assert carried.names == names
        assert np.isnan(carried.points_lps[-1]).all()
        assert np.linalg.norm(carried.points_lps - end_lps, axis=1)[:-1].mean() < 1.5


def test_an_image_goes_back_as_simpleitk_takes_it_through_the_inverse(phantom, result):
    own = sitk.GetArrayFromImage(result.apply(phantom.fixed, to="moving"))
    expected = sitk.Resample(
        phantom.fixed, phantom.moving, result.inverse(), sitk.sitkLinear, -1000
    )
    assert np.abs(own - sitk.GetArrayViewFromImage(expected)).mean() < 1


def test_a_label_map_is_recognised_and_gets_no_new_values(phantom, result):
    labels = sum(
        spoiling.ball(phantom.moving, phantom.moving_lps[n], 20) * (40 * n + 7) for n in (0, 1)
    )
    carried = result.apply(sitk.Cast(labels, sitk.sitkFloat32))
    expected = sitk.Resample(labels, phantom.fixed, result.transform, sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (carried, expected)))


def test_a_dose_is_zero_outside_its_source_and_takes_any_grid(phantom, result):
    dose = sitk.GaussianSource(
        sitk.sitkFloat32, [12] * 3, [60] * 3, [0] * 3, 70, [-30] * 3, [5] * 3
    )
    for grid, reference in [(None, phantom.fixed), ("input", dose), (phantom.moving[::2],) * 2]:
        carried = result.apply(dose, grid=grid)
        expected = sitk.Resample(dose, reference, result.transform, sitk.sitkLinear, 0)
        assert Grid.of(carried) == Grid.of(reference)
        np.testing.assert_allclose(*map(sitk.GetArrayFromImage, (carried, expected)), atol=0.01)


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("taken.nrrd", {}, "exists"),
        ("new.png", {}, "no name for a volume"),
        ("new.nrrd", {"to": "up"}, "one of fixed, moving"),
    ],
)
def test_a_refused_output_changes_nothing(phantom, result, tmp_path, output, options, message):
    (tmp_path / "taken.nrrd").write_text("mine")
    with pytest.raises(InputError, match=message):
        result.apply(phantom.moving, tmp_path / output, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def blob(top, kind=sitk.sitkFloat32, origin=(-30,) * 3):
    """It is cut off where it still has half its height."""
    centre = np.add(origin, 27.5).tolist()
    return sitk.Cast(
        sitk.GaussianSource(sitk.sitkFloat32, [12] * 3, [40] * 3, centre, top, origin, [5] * 3),
        kind,
    )


@pytest.mark.parametrize(
    "dose",
    [blob(70), blob(1200), blob(7000, sitk.sitkUInt16), blob(0) + 1.8, blob(70) - 34],
    ids=["Gy", "cGy", "whole cGy", "uniform", "a little below zero"],
)
def test_warp_and_apply_invent_no_dose(result, dose):
    warped = result.warp(dose)
    assert (warped[0, 0, 0], sitk.Hash(warped)) == (0, sitk.Hash(result.apply(dose)))


def test_data_that_misses_the_scan_is_refused(phantom, result):
    far, half = blob(70, origin=(0, 0, 1000)), phantom.fixed[:, :, :20]
    top = spoiling.ball(phantom.moving, Grid.of(phantom.moving).corners_lps().max(0) - 30, 20)
    for attempt, message in [
        (lambda: result.warp(far), "wholly outside the moving"),
        (lambda: result.apply(far, to="moving", grid="input"), "wholly outside the fixed"),
        (lambda: result.apply(phantom.moving_lps + 1000), "wholly outside"),
        (lambda: result.apply(top, grid=half), "Nothing in the input reaches"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


@pytest.mark.parametrize("side", [1, 2, 3])
@pytest.mark.parametrize("gap", [0, 3])
def test_small_labels_are_never_blended(phantom, result, side, gap):
    grid, values = Grid.of(phantom.moving), np.zeros(phantom.moving.GetSize()[::-1], np.uint16)
    cells = 3 * np.random.default_rng(0).permutation(8**3).reshape(8, 8, 8) + 100
    patch = np.kron(cells, np.pad(np.ones((side,) * 3, int), (0, gap)))
    values[tuple(slice(10, 10 + n) for n in patch.shape)] = patch
    labels = image_on(grid, values)
    if (side, gap) == (1, 0):
        # Every voxel differs from the next, as in a scan.
        assert kind_of(values) == "image"
        return
    carried = [result.warp(labels), result.apply(labels, kind="labels")]
    if kind_of(values) is None:
        with pytest.raises(InputError, match="give its kind"):
            result.apply(labels)
    else:
        carried.append(result.apply(labels))
    assert all(set(np.unique(sitk.GetArrayFromImage(c))) <= set(values.flat) for c in carried)


@pytest.mark.real("wide", "brain")
def test_every_real_scan_and_label_map_is_told_for_what_it_is():
    for path in [*DATA.glob("wide/*/*.nii.gz"), *DATA.glob("brain/*.nii.gz")]:
        expected = "labels" if "labels" in path.name else "image"
        assert kind_of(sitk.GetArrayFromImage(sitk.ReadImage(path))) == expected, path


def test_registered_label_maps_gain_no_labels(phantom):
    fixed, moving = ((i > -500) * 7 + (i > 150) * 30 for i in (phantom.fixed, phantom.moving))
    warped = adagradreg.register(fixed, moving, quality="fast").warped
    assert set(np.unique(sitk.GetArrayFromImage(warped))) == {0, 7, 37}


@pytest.mark.parametrize("share", [0.2, 0.6, 0.95])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("ending", [".vtk", ".ply", ".stl"])
def test_a_model_that_was_cut_short_is_refused(result, tmp_path, ending, binary, share):
    (sphere := vtkSphereSource()).Update()
    module, stem = FORMATS[ending]
    writer = getattr(importlib.import_module(f"vtkmodules.{module}"), f"{stem}Writer")()
    writer.SetInputData(sphere.GetOutput())
    writer.SetFileName(str(path := tmp_path / f"a{ending}"))
    writer.SetFileType(1 + binary)
    writer.Write()
    assert result.apply(path).GetNumberOfCells() == sphere.GetOutput().GetNumberOfCells()
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="complete"):
        result.apply(path)
