import contextlib
import csv
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import adagradreg
import spoiling
from adagradreg import InputError
from adagradreg.cli import main
from adagradreg.studies.batch.case_list import read_cases

pytestmark = pytest.mark.usefixtures("phantom_files")
posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and resource limits")
COMMAND = [sys.executable, "-m", "adagradreg", "batch", "cases.csv", "-o", "out", "--workers", "1"]


def write_cases(count):
    rows = "".join(f"c{n},fixed.nrrd,moving.nrrd,fast\n" for n in range(count))
    Path("cases.csv").write_text(f"id,fixed,moving,quality\n{rows}")


def summary():
    with Path("out/summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def until(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return found


def finished():
    return sorted(path.parent.name for path in Path("out").glob("*/result.json"))


def test_bad_rows_fail_alone_and_a_second_run_redoes_only_what_changed(phantom, capsys):
    sitk.WriteImage(spoiling.ball(phantom.fixed, phantom.fixed_lps[0], 22), "f.nrrd")
    sitk.WriteImage(spoiling.ball(phantom.moving, phantom.moving_lps[0], 22), "m.nrrd")
    for name in ("own.nrrd", "lost.nrrd"):
        shutil.copy("moving.nrrd", name)
    Path("broken.nrrd").write_text("NRRD")
    Path("lists").mkdir()
    pair = "../fixed.nrrd;../moving.nrrd"
    lines = [
        "Studie März;;",
        "ID;Fixed;Moving;Stiffness;Fixed landmarks;moving_landmarks;"
        "fixed_segmentation;moving_segmentation;carry;Arzt",
        f"=a&b #1;{pair};1,5;../f.txt;../m.txt;../f.nrrd;../m.nrrd;../m.nrrd|../m.txt;x",
        ";;",
        "b;../fixed.nrrd;..\\own.nrrd",
        f"c;{pair};2",
        "d;../fixed.nrrd;../lost.nrrd",
        "broken;../fixed.nrrd;../broken.nrrd",
        f"../up;{pair}",
        f"B;{pair}",
        f"soft;{pair};0",
    ]
    Path("lists/cases.csv").write_text("\r\n".join(lines), encoding="utf-16")
    command = ["batch", "lists/cases.csv", "-o", "out", "--quality", "fast", "--workers", "1"]
    assert main(command) == 1
    rows = summary()
    assert [row["state"] for row in rows] == ["done"] * 4 + ["failed"] * 4
    assert (rows[0]["id"], float(rows[0]["tre_mm"]) < 2, float(rows[0]["dice 1"]) > 0.8) == (
        "'=a&b #1",
        True,
        True,
    )
    for row, reason in zip(
        rows[4:], ["cannot be read", "folder's name", "taken by line 5", "stiffness"], strict=True
    ):
        assert reason in row["reason"]
    assert "not used: arzt" in capsys.readouterr().err
    assert adagradreg.load("out/=a&b #1").record.settings.stiffness == 1.5
    assert {p.name for p in Path("out/=a&b #1/on-fixed").iterdir()} == {"m.nrrd", "m.txt.mrk.json"}
    page = Path("out/index.html").read_text(encoding="utf-8")
    assert page.index("broken") < page.index('href="./%3Da%26b%20%231/report.html"')
    assert not Path("up").exists()

    old = Path("own.nrrd").stat()
    sitk.WriteImage(phantom.moving + 1, "own.nrrd")
    os.utime("own.nrrd", ns=(old.st_atime_ns, old.st_mtime_ns))
    Path("moving.nrrd").touch()
    Path("lost.nrrd").unlink()
    Path("lists/cases.csv").write_text("\n".join(lines).replace(f"c;{pair};2", f"c;{pair};3"))
    assert main(command) == 1
    assert [row["state"] for row in summary()[:4]] == ["skipped", "done", "done", "failed"]
    assert summary()[0] == rows[0] | {"state": "skipped"}
    assert finished() == ["=a&b #1", "b", "c"]


@posix
def test_a_killed_worker_fails_one_case_and_a_killed_batch_goes_on():
    write_cases(6)
    with subprocess.Popen(COMMAND, stderr=subprocess.PIPE, text=True) as batch:
        for target, count in [("worker", 1), ("batch", 2)]:
            until(
                lambda n=count: len(finished()) >= n and any(Path("out").glob(".*partial*/new/*"))
            )
            (worker,) = psutil.Process(batch.pid).children()
            (worker if target == "worker" else batch).send_signal(signal.SIGKILL)
            if target == "worker":
                assert "status -9" in batch.stderr.readline()
    until(lambda: not worker.is_running() or worker.status() == "zombie")
    whole = finished()
    assert all(adagradreg.load(f"out/{name}").warped for name in whole)
    assert not Path("out/summary.csv").exists()
    cohort = adagradreg.batch("cases.csv", "out", workers=1)
    assert [case.id for case in cohort.cases if case.state == "skipped"] == whole
    assert (len(finished()), list(Path("out").rglob(".*partial*"))) == (6, [])


@posix
def test_a_full_disk_leaves_nothing_that_looks_finished():
    """A cap on the size of files makes real writes fail half way, and needs no privileges."""
    write_cases(1)
    capped = ["bash", "-c", 'trap "" XFSZ; ulimit -f 600; exec "$@"', "-", *COMMAND]
    assert subprocess.run(capped, capture_output=True).returncode == 1
    assert "free some space" in summary()[0]["reason"]
    assert [path.name for path in Path("out").iterdir() if path.is_dir()] == []


@posix
def test_ctrl_c_leaves_no_partial_output():
    command = [*COMMAND[:3], "register", "fixed.nrrd", "moving.nrrd", "-o", "out", "--save-inverse"]
    before = set(Path().iterdir())
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        until(lambda: any(Path().glob(".*partial*/new/*")))
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (1, "adagradreg: Interrupted.\n")
    assert set(Path().iterdir()) == before


@posix
def test_a_cluster_finishes_though_a_worker_is_killed():
    from distributed import LocalCluster

    def kill_one():
        until(finished)
        os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)

    write_cases(6)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster:
        killer = threading.Thread(target=kill_one)
        killer.start()
        status = main(["batch", "cases.csv", "-o", "out", "--scheduler", cluster.scheduler_address])
        killer.join()
        events = cluster.scheduler.get_events("all")
    assert any(event["action"] == "remove-worker" for _, event in events)
    assert (status, len(finished()), list(Path("out").rglob(".*partial*"))) == (0, 6, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fixed,moving\na,b", "no header"),
        ("id,fixed,moving", "no cases"),
        ("id,fixed,moving,stifness\na,b,c,2", "spell it 'stiffness'"),
        ("id,fixed,moving,Fixed\na,b,c,d", "twice"),
    ],
)
def test_a_faulty_list_starts_nothing(text, message):
    Path("cases.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        adagradreg.batch("cases.csv", "out")
    assert not Path("out").exists()


@settings(max_examples=150, suppress_health_check=["function_scoped_fixture"])
@given(st.text('aAé.,,;/\\"#~ 1\n\x00', max_size=40))
def test_any_rows_give_distinct_folders_inside_the_output_or_our_own_error(rows):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InputError):
        Path(folder, "a").write_text(
            f"id,fixed,moving,steps,carry,preset\n{rows}", encoding="utf-8"
        )
        folders = [c.folder for c in read_cases(Path(folder, "a"), Path(folder), {})[0] if c.folder]
        assert all(path.resolve().parent == Path(folder).resolve() for path in folders)
        assert len({str(path).lower() for path in folders}) == len(folders)
