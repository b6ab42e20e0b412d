import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
import spoiling
from adagradreg import InputError
from adagradreg.cli import main
from adagradreg.files.phases import as_phases


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_command_follows_landmarks_and_a_contour(breathing, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    phases, points = breathing
    sitk.WriteImage(sitk.JoinSeries(phases), "4d.nii")
    sitk.WriteImage(spoiling.ball(phases[1], points[1][0], 16), "tumour.nrrd")
    for number, found in enumerate(points):
        np.savetxt(f"{number}.txt", found)
    flags = "--reference 1 --landmarks 0.txt 1.txt 2.txt 3.txt --contour tumour.nrrd"
    assert main(f"sequence 4d.nii {flags} --save-inverse -o out".split()) == 0
    out = tmp_path / "out"
    assert [float(row["after_mean_mm"]) < 0.6 for row in table(out / "phases.csv")] == [True] * 4
    amplitudes = [float(row["amplitude_mm"]) for row in table(out / "amplitudes.csv")]
    assert np.mean(amplitudes) == pytest.approx(2 * np.hypot(2, 5), abs=1)
    track = [[float(row[axis]) for axis in "lps"] for row in table(out / "trajectories.csv")[:4]]
    np.testing.assert_allclose(track, np.array(points)[:, 0], atol=1)
    back = sitk.ReadTransform(out / "phase-02" / "inverse.h5").TransformPoint(points[2][0])
    np.testing.assert_allclose(back, points[1][0], atol=1)

    masks = [sitk.ReadImage(out / f"phase-0{n}" / "contour.seg.nrrd") for n in range(4)]
    assert sitk.Hash(sitk.ReadImage(out / "itv.seg.nrrd")) == sitk.Hash(sitk.NaryMaximum(masks))
    for mask, found in zip(masks, points, strict=True):
        shape = sitk.LabelShapeStatisticsImageFilter()
        shape.Execute(mask)
        np.testing.assert_allclose(shape.GetCentroid(1), found[0], atol=2.1)
    still = as_phases(out / "compensated.seq.nrrd")[0][2]
    after, before = (
        np.abs(sitk.GetArrayFromImage(i - phases[1]))[4:-4] for i in (still, phases[2])
    )
    assert after.mean() < before.mean() / 2

    (out / "phase-03" / "mine.txt").write_text("mine")
    assert (
        main(["sequence", "4d.nii#0", "4d.nii#2", "--stage", "rigid", "-o", "out", "--overwrite"])
        == 0
    )
    assert len(json.loads((out / "sequence.json").read_text())["phases"]) == 2
    assert [p.name for p in out.glob("phase-0[23]/*")] == ["mine.txt"]
    assert not (out / "itv.seg.nrrd").exists()


def test_a_separate_reference_and_a_phase_out_of_line(phantom, result, breathing):
    phases, points = (list(part[:3]) for part in breathing)
    jump = np.array([30, 0, 25.0])
    phases[2] = sitk.Resample(
        phases[2], sitk.TranslationTransform(3, -jump), defaultPixelValue=-1000
    )
    points[2] = points[2] + jump
    found = adagradreg.sequence(
        phases, phantom.moving, landmarks=points, reference_landmarks=phantom.moving_lps
    )
    assert found.reference is None
    assert max(tre.after.median for tre in found.tres()) < result.tre().after.median + 0.6
    assert len(found.results[1].record.history) < len(found.results[0].record.history)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (1, {}, "has 1 phase;"),
        (3, {"reference": 3}, "use 0 to 2"),
        (3, {"reference": "50%"}, "no phase"),
        (3, {"landmarks": [None]}, "1 landmark lists for 3 phases"),
        (2, {"landmarks": [None, [[0, 0, 0]]]}, "reference has no landmarks"),
        (2, {"fixed_guides": [[0, 0, 0]]}, "takes no fixed_guides"),
    ],
)
def test_what_does_not_fit_is_refused(breathing, count, options, message):
    with pytest.raises(InputError, match=message):
        adagradreg.sequence(breathing[0][:count], **options)
