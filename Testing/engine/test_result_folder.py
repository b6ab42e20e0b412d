import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
from adagradreg import InputError
from adagradreg.core.landmarks import Landmarks

ALWAYS = {"result.json", "transform.h5", "warped.nrrd", "report.html", "doubt.nrrd", "maps.npz"}
STORED = Path(__file__).parent / "stored"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def saved(result, tmp_path):
    result.save(tmp_path / "out")
    return tmp_path / "out"


def test_a_result_comes_back_whole(result, saved):
    loaded = adagradreg.load(saved)
    assert (loaded.record, loaded.verdict) == (result.record, result.verdict)
    assert sitk.Hash(loaded.warped) == sitk.Hash(result.warped)
    np.testing.assert_array_equal(loaded.tre().residuals_lps, result.tre().residuals_lps)
    document = json.loads((saved / "result.json").read_text())
    assert document["tre"]["after"]["mean"] == result.tre().after.mean
    with (saved / "tre.csv").open() as file:
        after_mm = [float(row["after_mm"]) for row in csv.DictReader(file)]
    np.testing.assert_allclose(after_mm, result.tre().after.distances, atol=1e-4)


@pytest.mark.parametrize("stage", ["rigid", "deformable"])
def test_a_loaded_result_warps_and_saves_like_the_original(phantom, tmp_path, stage):
    result = adagradreg.register(phantom.fixed, phantom.moving, stage=stage, quality="fast")
    result.save(tmp_path / "a")
    first = contents(tmp_path / "a")
    assert sitk.Hash(adagradreg.load(tmp_path / "a").warp(phantom.moving)) == sitk.Hash(
        result.warped
    )
    adagradreg.load(tmp_path / "a").save(tmp_path / "a", overwrite=True)
    assert contents(tmp_path / "a")["result.json"] == first["result.json"]
    assert set(contents(tmp_path / "a")) == ALWAYS


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_every_released_format_opens(folder):
    loaded, document = adagradreg.load(folder), json.loads((folder / "result.json").read_text())
    assert loaded.tre().after.mean == pytest.approx(document["tre"]["after"]["mean"])
    assert loaded.record.settings.preset == document["settings"]["preset"]
    assert loaded.verdict.status == document.get("verdict", {"status": "review"})["status"]
    assert list(loaded.warp(loaded.warped).GetSize()) == document["fixed_grid"]["size"]


def test_a_result_is_replaced_only_when_asked_and_other_files_stay(result, saved):
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="overwrite"):
        result.save(saved)
    without_landmarks = adagradreg.Result(
        result.transform, result.record, None, evidence=result.evidence, moving=result.warped
    )
    without_landmarks.save(saved, overwrite=True)
    assert set(contents(saved)) == ALWAYS | {"notes.txt"}


@pytest.mark.parametrize(
    ("failure", "seen"), [(RuntimeError, InputError), (KeyboardInterrupt,) * 2]
)
def test_a_failed_write_changes_nothing(result, saved, monkeypatch, failure, seen):
    def fail(*_):
        raise failure

    before = contents(saved)
    monkeypatch.setattr(sitk, "WriteImage", fail)
    for folder in (saved, saved.parent / "new"):
        with pytest.raises(seen):
            result.save(folder, overwrite=True)
    assert contents(saved) == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_file_that_another_program_holds_leaves_the_old_result(result, saved, monkeypatch):
    def rename(source, target, real=Path.rename):
        if source == saved / "tre.csv":
            raise PermissionError(13, "In use")
        return real(source, target)

    before = contents(saved)
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(InputError, match="In use"):
        result.save(saved, overwrite=True)
    assert contents(saved) == before


def test_names_stay_text_in_a_spreadsheet(phantom, tmp_path):
    points = Landmarks(phantom.fixed_lps[:2], ("=1+1", "肺尖, links"))
    adagradreg.register(
        phantom.fixed,
        phantom.moving,
        fixed_landmarks=points,
        moving_landmarks=points,
        stage="rigid",
    ).save(tmp_path)
    with (tmp_path / "tre.csv").open(encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=1+1", "肺尖, links"]
    assert adagradreg.load(tmp_path).landmarks.names == points.names


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "has no result.json"),
        (lambda folder: (folder / "result.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "transform.h5").write_text("x"), "damaged"),
        (
            lambda folder: (folder / "result.json").write_text('{"format_version": 99}'),
            "newer version",
        ),
    ],
)
def test_what_cannot_be_loaded_says_why(saved, spoil, message):
    spoil(saved)
    with pytest.raises(InputError, match=message):
        adagradreg.load(saved)


def test_load_tre_and_help_work_without_torch(result, saved):
    code = (
        "import sys; sys.modules['torch'] = None; import adagradreg, adagradreg.cli;"
        "loaded = adagradreg.load(sys.argv[1]); loaded.warped; loaded.verdict; print(loaded.tre());"
        "adagradreg.cli.main(['register', '--help'])"
    )
    output = subprocess.check_output([sys.executable, "-c", code, saved], text=True)
    assert str(result.tre()) in output
    assert "--stiffness" in output
