import base64
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
import spoiling
from adagradreg.cli import main
from adagradreg.core.geometry import Grid
from adagradreg.core.landmarks import Landmarks
from adagradreg.core.transforms import map_points
from cases import DATA, centre_of, displaced, landmark_case


def findings(verdict):
    return [reason for reason in verdict.reasons if reason.status != "pass"]


def nearest_mm(verdict, place_lps):
    places = [reason.place_lps for reason in findings(verdict) if reason.place_lps]
    return np.linalg.norm(np.array(places) - place_lps, axis=1).min()


def test_a_good_result_passes_and_says_what_was_not_checked(result):
    assert result.verdict.status == "pass"
    assert "inverse consistency" in result.verdict.not_checked
    doubt_mm = sitk.GetArrayFromImage(result.doubt_map())
    assert np.isnan(doubt_mm[0, 0, 0])
    assert np.nanmedian(doubt_mm) < 1


def test_the_jacobian_map_is_that_of_simpleitks_own_mapping(result):
    image = result.jacobian_map()
    chosen = np.random.default_rng(0).integers(image.GetNumberOfPixels(), size=300)
    points = Grid.of(image).points_lps()[chosen]
    slopes = [
        (map_points(result.transform, points + h) - map_points(result.transform, points - h)) / 0.02
        for h in 0.01 * np.eye(3)
    ]
    expected = np.linalg.det(np.stack(slopes, axis=1))
    np.testing.assert_allclose(sitk.GetArrayViewFromImage(image).flat[chosen], expected, atol=1e-3)


@pytest.mark.parametrize("shift_mm", [(10, 0, 0), (0, 0, -10), (900, 0, 0)])
def test_a_result_that_is_off_does_not_pass(phantom, result, shift_mm):
    off = spoiling.shifted(result.transform, shift_mm)
    assert adagradreg.check(phantom.fixed, phantom.moving, off).status != "pass"


def test_a_fold_fails(phantom, result):
    folded = spoiling.bumped(result.transform, phantom.fixed_lps[0], np.array([40, 0, 0]), 12)
    verdict = adagradreg.check(phantom.fixed, phantom.moving, folded)
    assert verdict.status == "fail"
    assert verdict.evidence.jacobian.min < 0 < verdict.evidence.jacobian.folded_share


def test_a_wrong_metric_does_not_pass(phantom):
    verdict = adagradreg.register(phantom.fixed, 0 - phantom.moving, metric="msd").verdict
    assert verdict.status != "pass"


def test_swapped_and_misplaced_pairs_are_named_and_still_counted(phantom, result):
    moving_lps = phantom.moving_lps.copy()
    moving_lps[[2, 9]] = moving_lps[[9, 2]]
    moving_lps[20] += (0, 25, 0)
    verdict = result.judge(phantom.fixed_lps, moving_lps)
    assert (verdict.status, set(verdict.suspect_landmarks)) == ("review", {"L3", "L10", "L21"})
    assert "L3, L10 look swapped" in str(verdict)
    assert len(result.tre(phantom.fixed_lps, moving_lps).after.distances) == len(moving_lps)
    assert result.judge(phantom.fixed_lps, phantom.moving_lps + 9).status == "fail"


def test_overlap_and_volumes_agree_with_simpleitk(phantom, result):
    own = spoiling.ball(phantom.fixed, phantom.fixed_lps[0], 24)
    other = spoiling.ball(phantom.moving, phantom.moving_lps[0], 30)
    arguments = {"fixed_segmentation": own, "moving_segmentation": other}
    verdict = adagradreg.check(phantom.fixed, phantom.moving, result.transform, **arguments)
    (measured,) = verdict.evidence.structures
    carried = sitk.Resample(other, own, result.transform, sitk.sitkNearestNeighbor)
    overlap, farthest = sitk.LabelOverlapMeasuresImageFilter(), sitk.HausdorffDistanceImageFilter()
    for measure in (overlap, farthest):
        measure.Execute(own, carried)
    assert measured.dice == pytest.approx(overlap.GetDiceCoefficient(), abs=0.002)
    assert 3 < measured.mean_distance_mm < measured.hd95_mm <= farthest.GetHausdorffDistance()
    assert measured.change_percent == pytest.approx(100 * ((30 / 24) ** 3 - 1), abs=10)
    assert verdict.status == "review"
    assert nearest_mm(verdict, phantom.fixed_lps[0]) < 2
    lenient = {"dice_tolerance": 0.5, "volume_tolerance": 150, "tolerance": 10} | arguments
    assert not findings(
        adagradreg.check(phantom.fixed, phantom.moving, result.transform, **lenient)
    )


def test_inverse_consistency_comes_from_a_second_registration(phantom):
    fractions = []
    result = adagradreg.register(
        phantom.fixed,
        phantom.moving,
        inverse_consistency=True,
        progress=lambda progress: fractions.append(progress.fraction),
    )
    assert 0.2 < result.evidence.inverse_consistency["mean"] < 2
    assert fractions == sorted(fractions)
    assert "inverse consistency" not in result.verdict.not_checked


def test_the_command_exits_with_3_on_fail_and_keeps_the_result(phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(phantom.fixed, "f.nrrd")
    noise = np.random.default_rng(0).normal(size=phantom.fixed.GetSize()[::-1])
    blobs = sitk.SmoothingRecursiveGaussian(
        Grid.of(phantom.fixed).place(sitk.GetImageFromArray(noise)), 8
    )
    sitk.WriteImage(blobs, "m.nrrd")
    assert main(["register", "f.nrrd", "m.nrrd", "-o", "out", "--quiet"]) == 3
    assert json.loads((tmp_path / "out/result.json").read_text())["verdict"]["status"] == "fail"
    assert main(["apply", "out", "m.nrrd", "-o", "carried.nrrd"]) == 3


def test_the_report_stands_alone_keeps_text_as_text_and_names_nobody(phantom, tmp_path):
    fixed = sitk.Image(phantom.fixed)
    fixed.SetMetaData("0010|0010", "Secret^Name")
    sitk.WriteImage(fixed, tmp_path / "Secret.nrrd")
    names = ("<script>x</script>", *(f"P{n}" for n in range(1, len(phantom.fixed_lps))))
    result = adagradreg.register(
        tmp_path / "Secret.nrrd",
        phantom.moving,
        fixed_landmarks=Landmarks(phantom.fixed_lps, names),
        moving_landmarks=Landmarks(phantom.moving_lps, names),
        quality="fast",
    )
    result.save(tmp_path / "out")
    assert not any(b"Secret" in path.read_bytes() for path in (tmp_path / "out").iterdir())
    result.report(tmp_path / "named.html", title="Case <7>")
    page, tags, parser = (tmp_path / "named.html").read_text(encoding="utf-8"), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    sources = [values["src"] for _, values in tags if "src" in values]
    assert len(sources) == 12
    assert all(base64.b64decode(s.partition(",")[2]).startswith(b"\x89PNG") for s in sources)
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert "Case &lt;7&gt;" in page
    assert re.search(f"After<td>{result.tre().after.mean:.2f}", page)


@pytest.mark.real("lung-4")
class TestOnALung:
    @pytest.fixture(scope="class")
    @staticmethod
    def lung():
        case = landmark_case("lung-4")
        return case, adagradreg.register(case.fixed, case.moving)

    def test_it_passes_without_landmarks(self, lung):
        assert lung[1].verdict.status == "pass"

    def test_a_local_error_is_found_and_spares_a_structure_elsewhere(self, lung):
        case, result = lung
        place = case.fixed_lps[40]
        spoiled = spoiling.bumped(result.transform, place, np.array([0, 6, 8]), 20)
        verdict = adagradreg.check(case.fixed, case.moving, spoiled)
        assert (verdict.status, nearest_mm(verdict, place) < 30) == ("review", True)
        far = case.fixed_lps[np.linalg.norm(case.fixed_lps - place, axis=1).argmax()]
        focus = spoiling.ball(case.fixed, far, 25)
        assert adagradreg.check(case.fixed, case.moving, spoiled, focus=focus).status == "pass"

    @pytest.mark.parametrize("radius_mm", [0, 13])
    def test_a_lesion_that_grew_or_went_is_shown(self, lung, radius_mm):
        case, _ = lung
        index = np.linalg.norm(
            case.fixed_lps - np.percentile(case.fixed_lps, [15, 50, 50], 0).diagonal(), axis=1
        ).argmin()
        fixed = spoiling.with_lesion(case.fixed, case.fixed_lps[index], 8, 30)
        moving = spoiling.with_lesion(case.moving, case.moving_lps[index], radius_mm, 30)
        verdict = adagradreg.register(fixed, moving).verdict
        assert verdict.status == "review"
        assert nearest_mm(verdict, case.fixed_lps[index]) < 20

    def test_left_against_right_fails(self, lung):
        halves = spoiling.left_against_right(lung[0])
        assert adagradreg.register(halves.fixed, halves.moving).verdict.status == "fail"

    @pytest.mark.real("brain")
    def test_a_brain_against_it_fails(self, lung):
        result = adagradreg.register(lung[0].fixed, DATA / "brain" / "moving.nii.gz")
        assert result.verdict.status == "fail"

    def test_a_rigid_pair_does_not_deform(self, lung):
        case, _ = lung
        motion = sitk.Euler3DTransform(centre_of(case.fixed), 0.05, -0.03, 0.08, (4, -7, 3))
        moving = sitk.Resample(displaced(case.fixed, motion), case.fixed, defaultPixelValue=-1000)
        known = replace(case, moving_lps=map_points(motion, case.fixed_lps))
        assert known.errors(adagradreg.register(case.fixed, moving).transform).max() < 0.5


@pytest.mark.parametrize("width_mm", [25, 10_000], ids=["local", "whole"])
def test_a_small_real_change_of_volume_is_kept(phantom, width_mm):
    """As in a study of atrophy: no voxel moves by more than a tenth of its size."""
    grid, strain = Grid.of(phantom.fixed), 0.025 if width_mm < 100 else 0.002
    offsets = grid.points_lps() - phantom.fixed_lps[3]
    falloff = np.exp(-(offsets**2).sum(axis=1, keepdims=True) / 2 / width_mm**2)
    vectors = (-strain * offsets * falloff).reshape(*grid.size[::-1], 3)
    shrink = sitk.DisplacementFieldTransform(grid.place(sitk.GetImageFromArray(vectors, True)))
    grown = sitk.Resample(phantom.fixed, shrink, sitk.sitkBSpline, -1000, sitk.sitkFloat32)
    result = adagradreg.register(phantom.fixed, grown)
    counted = (falloff.ravel() > 0.6) & (sitk.GetArrayViewFromImage(phantom.fixed).ravel() > -950)
    found = sitk.GetArrayFromImage(result.jacobian_map()).ravel()[counted].mean() - 1
    # The regularizer flattens so slight a local change, but leaves its sign.
    assert (0.001 if width_mm < 100 else 1.5 * strain) < found < 4 * strain
    assert "rigid motion" not in str(result.verdict)


def test_a_deformation_that_gives_way_to_a_rigid_motion_is_reported(phantom, tmp_path):
    adagradreg.register(phantom.fixed, phantom.fixed).save(tmp_path)
    result = adagradreg.load(tmp_path)
    assert result.evidence.jacobian.max == pytest.approx(1)
    assert "the result is a rigid motion" in str(result.verdict)


@pytest.mark.parametrize("where", ["inside", "at the rim", "in a thin slab"])
def test_one_local_deformation_in_a_noisy_pair_is_kept(phantom, where):
    place, random = phantom.fixed_lps[3], np.random.default_rng(0)
    k = phantom.fixed.TransformPhysicalPointToIndex(place.tolist())[2]
    cut = {
        "inside": slice(None),
        "at the rim": slice(k - 3, None),
        "in a thin slab": slice(k - 7, k + 7),
    }[where]
    bump = spoiling.bumped(sitk.AffineTransform(3), place, np.array([7, 0, 0]), 18)
    moved = sitk.Resample(phantom.fixed, bump, sitk.sitkBSpline, -1000)
    fixed, moving = (
        sitk.AdditiveGaussianNoise(image[:, :, cut], 20, 0, int(random.integers(1, 99)))
        for image in (moved, phantom.fixed)
    )
    found = map_points(adagradreg.register(fixed, moving).transform, place[None])[0]
    assert found[0] - place[0] > 2
