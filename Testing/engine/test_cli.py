import json

import matplotlib.image
import numpy as np
import pytest
import torch

import adagradreg
from adagradreg.cli import main

PAIR = "register fixed.nrrd moving.nrrd -o out"


@pytest.fixture(autouse=True)
def files(phantom, phantom_files):
    np.savetxt("short.txt", phantom.moving_lps[:5])
    np.savetxt("far.txt", phantom.moving_lps + 900)


def test_register_prints_a_summary_and_writes_the_folder(result, capsys):
    assert main(f"{PAIR} --fixed-landmarks f.txt --moving-landmarks m.txt".split()) == 0
    output = capsys.readouterr().out
    assert str(result.tre()) in output
    assert "Verdict:  pass" in output
    assert "report.html, result.json, transform.h5, tre.csv, warped.nrrd)" in output
    assert adagradreg.load("out").transform.GetParameters() == result.transform.GetParameters()


def test_flags_reach_the_engine_and_leave_the_preset_alone(tmp_path, capsys):
    flags = (
        "--preset lung --stage rigid --stiffness 2 --no-early-stopping --window-low -950 --quiet"
    )
    assert main(f"{PAIR} {flags}".split()) == 0
    assert capsys.readouterr().out == ""
    saved = json.loads((tmp_path / "out" / "result.json").read_text())["settings"]
    expected = {
        "stage": "rigid",
        "stiffness": 2,
        "early_stopping": False,
        "window_low": -950,
        "window_high": -100,
    }
    assert saved.items() >= expected.items()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("register absent.nii moving.nrrd -o out", "'absent.nii' does not exist"),
        ("register fixed.nrrd f.txt -o out", "'f.txt' cannot be read"),
        ("register fixed.nrrd . -o out", "no DICOM images"),
        ("register fixed.nrrd moving.nrrd -o f.txt/out", "'f.txt' is a file"),
        ("register fixed.nrrd moving.nrrd -o .", "--overwrite"),
        ("register fixed.nrrd moving.nrrd", "required: -o"),
        (f"{PAIR} --fixed-landmarks f.txt", "moving landmarks are missing"),
        (
            f"{PAIR} --fixed-landmarks f.txt --moving-landmarks absent.txt",
            "Cannot read 'absent.txt'",
        ),
        (f"{PAIR} --fixed-landmarks f.txt --moving-landmarks short.txt", "cannot be paired"),
        (
            f"{PAIR} --fixed-landmarks f.txt --moving-landmarks far.txt",
            "40 of 40 points outside its image",
        ),
        (f"{PAIR} --metric best", "one of auto"),
        (f"{PAIR} --stifness 2", "--stifness"),
        ("demo -o out --quality best", "one of standard"),
        pytest.param(
            f"{PAIR} --device cuda",
            "no working CUDA GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_is_one_sentence_before_any_work(command, message, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("adagradreg.registration.pair.Scan", None)
    before = set(tmp_path.iterdir())
    assert main(command.split()) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert set(tmp_path.iterdir()) == before


def test_the_demo_writes_a_result_a_picture_and_its_inputs():
    assert main(["demo", "-o", "out"]) == 0
    result = adagradreg.load("out")
    tre = result.tre("out/phantom-fixed.txt", "out/phantom-moving.txt")
    assert tre.before.mean > 10
    assert tre.after.mean < 0.8
    picture = matplotlib.image.imread("out/before-after.png")
    before, after = np.array_split(np.abs(picture[..., 0] - picture[..., 1]) > 0.3, 2)
    assert after.sum() < 0.1 * before.sum()
