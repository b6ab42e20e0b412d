"""Nothing of the user's is replaced, moved or deleted, and no failed write passes for whole."""

import csv
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import adagradreg
from adagradreg import InputError
from adagradreg.cli import main
from adagradreg.core.text import quoted, without_quoted
from adagradreg.files import folders

pytestmark = pytest.mark.usefixtures("phantom_files")
posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and resource limits")
STORED = Path(__file__).parent / "stored"
PAIR = "fixed.nrrd moving.nrrd --stage rigid"
COMMANDS = {
    "register": f"register {PAIR}",
    "compare": f"compare {PAIR} --optimizers adam sgd",
    "sequence": f"sequence {PAIR}",
}


def contents(folder="."):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes()
        for p in Path(folder).rglob("*")
        if p.is_file()
    }


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def run(command):
    return main([*command.split(), "-o", "out", "--overwrite", "--quiet"])


def python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("register", "structures.csv tre.csv inverse.h5 displacement.nrrd before-after.png"),
        ("compare", "tre.png transform-case1-mine.h5"),
        ("sequence", "itv.seg.nrrd phase-00/contour.seg.nrrd phase-07/warped.nrrd"),
    ],
)
def test_files_with_names_like_ours_stay(command, names):
    mine = [write(f"out/{name}") for name in names.split()]
    assert [run(COMMANDS[command]) for _ in range(2)] == [0, 0]
    assert {path.read_text() for path in mine} == {"mine"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (COMMANDS["register"], "result.json"),
        (f"{COMMANDS['register']} --save-field", "displacement.nrrd"),
        (COMMANDS["compare"], "summary.csv"),
        (COMMANDS["sequence"], "phase-01/report.html"),
        ("batch cases.csv", "index.html"),
    ],
)
def test_a_file_in_the_way_stops_the_run(command, name, capsys):
    write("cases.csv", "id,fixed,moving\na,fixed.nrrd,moving.nrrd")
    write(f"out/{name}", '{"mine": 1}')
    assert run(command) == 2
    assert "is in the way" in capsys.readouterr().err
    assert {k: v for k, v in contents("out").items() if k[0] != "."} == {name: b'{"mine": 1}'}


def test_our_own_extras_go_and_what_was_edited_is_kept(result):
    result.save("out", also=["jacobian", "field"])
    write("out/tre.csv"), write("out/jacobian.nrrd")
    result.save("out", overwrite=True)
    found = contents("out")
    assert (found["edited-1-tre.csv"], found["jacobian.nrrd"]) == (b"mine", b"mine")
    assert ("displacement.nrrd" in found, found["tre.csv"][:4]) == (False, b"name")


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_result_of_any_released_format_is_replaced(stored):
    shutil.copytree(stored, "out")
    write("out/displacement.nrrd")
    assert run(COMMANDS["register"]) == 0
    assert {"tre.csv", "structures.csv", "displacement.nrrd"} & contents("out").keys() == {
        "displacement.nrrd"
    }


def test_a_record_cannot_reach_out_of_its_folder(result):
    result.save("out")
    mine, document = write("mine.txt"), json.loads(Path("out/result.json").read_text())
    document["files"] |= {"../mine.txt": None, str(mine.absolute()): None}
    Path("out/result.json").write_text(json.dumps(document))
    result.save("out", overwrite=True)
    assert mine.exists()


def test_an_input_is_never_replaced(result, phantom):
    result.save("out", also=["field"])
    Path("link.nrrd").symlink_to("out/warped.nrrd")
    before, loaded = contents(), adagradreg.load("out")
    for attempt in [
        lambda: adagradreg.register("fixed.nrrd", "link.nrrd").save("out", overwrite=True),
        lambda: loaded.apply("moving.nrrd", "./moving.nrrd", overwrite=True),
        lambda: loaded.apply("moving.nrrd", "fixed.nrrd", grid="fixed.nrrd", overwrite=True),
        lambda: loaded.apply("moving.nrrd", "out/warped.nrrd", overwrite=True),
        lambda: loaded.report("out/result.json", overwrite=True),
    ]:
        with pytest.raises(InputError, match="is an input"):
            attempt()
    assert (run(f"register {PAIR} --initial out"), contents()) == (2, before)
    assert run(f"register {PAIR} --initial out/displacement.nrrd") == 0
    assert contents()["out/displacement.nrrd"] == before["out/displacement.nrrd"]


def batch(*rows, header="id,fixed,moving,carry"):
    write("cases.csv", "\n".join([header, *rows]))
    cohort = adagradreg.batch("cases.csv", "out", stage="rigid", workers=1, overwrite=True)
    return [case.state for case in cohort.cases]


def test_a_failing_case_sets_aside_only_its_own_files():
    Path("out/a").mkdir(parents=True)
    shutil.move("moving.nrrd", "out/a/scan.nrrd")
    mine = [write("out/a/on-fixed/edited.txt"), write("out/_outdated/a/notes.txt")]
    for _ in range(2):
        assert batch("a,fixed.nrrd,out/a/scan.nrrd,m.txt") == ["done"]
        assert batch("a,fixed.nrrd,typo.nrrd,m.txt") == ["failed"]
        assert set(contents("out/a")) == {"scan.nrrd", "on-fixed/edited.txt"}
        assert adagradreg.load("out/_outdated/a").warped
    assert all(path.exists() for path in mine)


def test_a_case_is_redone_when_anything_that_it_read_or_rests_on_changes(phantom, monkeypatch):
    sitk.WriteImage(phantom.moving, "m.mhd")
    write("m.mhd", Path("m.mhd").read_text().replace("m.raw", "voxels.bin"))
    Path("m.raw").rename("voxels.bin")
    row = "a,fixed.nrrd,m.mhd"
    assert [batch(row), batch(row)] == [["done"], ["skipped"]]
    (sitk.GetArrayFromImage(phantom.moving) + 1).tofile("voxels.bin")
    assert batch(row) == ["done"]
    sitk.WriteTransform(sitk.AffineTransform(3), "out/a/transform.h5")
    assert (batch(row), Path("out/a/edited-1-transform.h5").exists()) == (["done"], True)
    monkeypatch.setattr(adagradreg, "__version__", "99")
    assert batch(row) == ["done"]


def test_a_batch_asks_for_the_kind_that_it_cannot_tell(phantom):
    ramp = sitk.GaussianSource(
        sitk.sitkFloat32, [60] * 3, [90] * 3, [0] * 3, 40, [-60] * 3, [2] * 3
    )
    sitk.WriteImage(sitk.Cast(ramp, sitk.sitkUInt8), "ramp.nrrd")
    rows = "a,fixed.nrrd,moving.nrrd,ramp.nrrd", "b,fixed.nrrd,moving.nrrd,,ramp.nrrd"
    assert batch(*rows, header="id,fixed,moving,carry,carry_dose") == ["failed", "done"]
    assert "carry_labels" in Path("out/summary.csv").read_text()


def test_the_summaries_name_no_path_and_no_dicom_field(phantom):
    from test_dicom_frames import series

    for number in (1, 2):
        series("two", SeriesInstanceUID=f"1.{number}", SeriesDescription="Jones' SECRET")
    write("O'SECRET' x/broken.nrrd"), write("SECRET.txt", "1 2 SECRET\n")
    rows = [
        "a,fixed.nrrd,SECRET/typo.nii",
        "b,fixed.nrrd,O'SECRET' x/broken.nrrd",
        "c,fixed.nrrd,two",
        "d,fixed.nrrd,two#SECRET",
        "e,fixed.nrrd,moving.nrrd,SECRET.txt",
        "O'SECRET' x/broken.nrrd,fixed.nrrd,moving.nrrd",
    ]
    assert set(batch(*rows)) == {"failed"}
    assert not any(b"SECRET" in text for text in contents("out").values())
    with open("out/summary.csv", encoding="utf-8-sig") as file:
        reasons = [row["reason"] for row in csv.DictReader(file)]
    for reason, cause in zip(
        reasons, ["does not exist", "cannot be read", "2 DICOM"], strict=False
    ):
        assert cause in reason


@pytest.mark.parametrize("private", ["a'b", "a' b", "'a'", 'a" b', "a\nb", "a'"])
def test_all_that_is_quoted_can_be_withheld(private):
    message = f"The user's file {quoted(private)} isn't {quoted(private)}; check it."
    assert without_quoted(message) == "The user's file [...] isn't [...]; check it."


def test_a_summary_that_is_open_elsewhere_gives_a_sentence(monkeypatch, capsys):
    def unlink(path, real=Path.unlink, **options):
        if path.name == "summary.csv":
            raise PermissionError(13, "In use", str(path))
        real(path, **options)

    batch("a,fixed.nrrd,typo")
    monkeypatch.setattr(Path, "unlink", unlink)
    assert run("batch cases.csv") == 2
    assert "summary.csv' (In use); close it" in capsys.readouterr().err


KILLED = """
    import os, sys
    from pathlib import Path
    from adagradreg.files import folders

    def rename(source, target, left=[int(sys.argv[1])], real=Path.rename):
        left[0] -= 1
        return os._exit(9) if left[0] < 0 else real(source, target)

    Path.rename = rename
    with folders.staged(Path("out"), True, dict.fromkeys(["a.json", "b", "c/d"])) as staging:
        (staging / "c").mkdir()
        for name in ("a.json", "b", "c/e"):
            (staging / name).write_text("new")
"""


@pytest.mark.parametrize("moves", range(7))
def test_wherever_a_run_is_killed_the_next_finds_one_whole_result_and_no_leftover(moves):
    old, new = (
        dict.fromkeys(("a.json", "b", last), text)
        for last, text in [("c/d", b"old"), ("c/e", b"new")]
    )
    for name in old:
        write(f"out/{name}", "old")
    assert python(KILLED, str(moves)).returncode == 9
    folders.check_writable(Path("out"), overwrite=True)
    assert contents("out") == (old if moves < 4 else new)


def test_leftovers_go_but_the_staging_of_a_run_at_work_stays(result):
    assert python(KILLED, "0").returncode == 9
    assert len(list(Path().glob(".*partial*/new/b"))) == 1
    with folders.staged(Path("other"), False, {}) as staging:
        write(staging / "a")
        result.save("out")
    assert (Path("other/a").exists(), list(Path().glob(".*partial*"))) == (True, [])


FULL = """
    import resource, signal, sys
    from pathlib import Path
    import numpy as np, SimpleITK as sitk
    from vtkmodules.vtkFiltersSources import vtkSphereSource
    from adagradreg import InputError
    from adagradreg.api.carrying import Carried
    from adagradreg.files import folders
    from adagradreg.files.transforms import write_transform

    random, sphere = np.random.default_rng(0), vtkSphereSource()
    sphere.Update()
    values = random.integers(255, size=(40, 60, 60), dtype="u1")
    values[-9:] = 0
    volume, picture = map(sitk.GetImageFromArray, (values, values[0]))
    spline = sitk.BSplineTransformInitializer(volume, (9, 9, 9))
    spline.SetParameters(random.random(spline.GetNumberOfParameters()).tolist())
    writers = {
        ".nrrd .nii .nii.gz .mha": Carried(volume, "image").write,
        ".l.nrrd .l.mha": Carried(volume, "labels").write,
        ".png .tif .jpg": Carried(picture, "image").write,
        ".vtk .vtp .stl .ply .obj": Carried(sphere.GetOutput(), "model").write,
        ".mrk.json .fcsv .csv .txt": Carried(random.random((50, 3)), "points").write,
        ".h5 .tfm": lambda path: write_transform(spline, path),
    }
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for endings, write in writers.items():
        for path in (Path("a" + ending) for ending in endings.split()):
            resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
            write(path)
            whole = path.read_bytes()
            for room in (0, len(whole) // 2, len(whole) - 20, len(whole) - 1):
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
                try:
                    with folders.staged_file(path, True) as staging:
                        write(staging)
                    print(path, room, "passed for whole")
                except InputError as error:
                    assert "free some space" in str(error), error
                assert path.read_bytes() == whole, (path, room)
"""


@posix
def test_on_a_full_disk_no_format_replaces_the_good_file_or_crashes():
    """A cap on the size of files makes real writes fail half way, and needs no privileges."""
    done = python(FULL)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr[-2000:]
    assert not list(Path().glob(".*partial*"))


@pytest.mark.parametrize("change", ["shift", "one knot", "another kind"])
@pytest.mark.parametrize("source", [*sorted(STORED.iterdir()), None], ids=lambda p: p and p.name)
def test_a_replaced_transform_does_not_keep_the_verdict(result, source, change):
    shutil.copytree(source, "out") if source else result.save("out")
    whole = sitk.ReadTransform("out/transform.h5").Downcast()
    sitk.WriteTransform(whole, "out/transform.h5")
    loaded = adagradreg.load("out")
    linear, spline = (whole.GetNthTransform(n).Downcast() for n in (0, 1))
    if change == "shift":
        linear.Translate((1, 0, 0))
    numbers = np.array(spline.GetParameters())
    if change == "one knot":
        # The older formats can tell only what their figures show.
        numbers[np.abs(numbers).argmax() if source is None else slice(None)] *= 0.5
    spline.SetParameters(numbers.tolist())
    other = sitk.CompositeTransform([linear, spline]) if change != "another kind" else spline
    sitk.WriteTransform(other, "out/transform.h5")
    with pytest.raises(InputError, match="not the transform that the verdict"):
        adagradreg.load("out")
    loaded.save("again")
    assert adagradreg.load("again").verdict == loaded.verdict


def test_editing_the_transform_that_a_result_hands_out_changes_nothing(phantom):
    result = adagradreg.register(phantom.fixed, phantom.fixed, stage="rigid")
    result.transform.Translate((50, 0, 0))
    assert result.tre([[0, 0, 0]], [[0, 0, 0]]).after.max < 0.1


def test_a_sequence_and_a_batch_of_the_first_formats_are_continued():
    for folder in ("out/phase-00", "out/phase-07", "cohort/a"):
        shutil.copytree(STORED / "format-2", folder)
    phases = [{"name": "0", "folder": f"phase-0{n}", "verdict": "pass"} for n in (0, 7)]
    write("out/sequence.json", json.dumps({"format_version": 1, "reference": 0, "phases": phases}))
    write("out/phases.csv"), write("out/trajectories.csv")
    assert run(COMMANDS["sequence"]) == 0
    assert not any(Path("out", name).exists() for name in ("phase-07", "trajectories.csv"))

    shutil.rmtree("out")
    Path("cohort").rename("out")
    write("out/.adagradreg-batch", ""), write("out/summary.csv"), write("out/a/on-fixed/old.nrrd")
    stamp = {"fingerprint": "0", "files": sorted(contents("out/a")), "outcome": {}}
    write("out/a/case.json", json.dumps(stamp))
    assert batch("a,fixed.nrrd,moving.nrrd") == ["done"]
    assert not Path("out/a/on-fixed").exists()


def test_a_case_whose_folder_is_its_dicom_series_follows_its_initial_result():
    from test_dicom_frames import series

    Path("out").mkdir()
    series("out/a", 4 * np.arange(12))
    scan, row, header = contents("out/a"), "a,out/a,out/a,start", "id,fixed,moving,initial"
    for stage in ("rigid", "affine"):
        adagradreg.register("out/a", "out/a", stage=stage).save("start", overwrite=True)
        assert [batch(row, header=header) for _ in range(2)] == [["done"], ["skipped"]]
    assert scan.items() <= contents("out/a").items()


def test_one_folder_serves_each_command_in_turn():
    write("cases.csv", "id,fixed,moving\na,fixed.nrrd,moving.nrrd")
    commands = [*COMMANDS.values(), "batch cases.csv --stage rigid", COMMANDS["compare"]]
    assert list(map(run, commands)) == [0] * 5
