import csv

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.stats import wilcoxon

import adagradreg
from adagradreg.cli import main


def case_of(phantom, rows=slice(None)):
    return phantom.fixed, phantom.moving, phantom.fixed_lps[rows], phantom.moving_lps[rows]


def test_a_row_is_the_run_that_register_makes(phantom, result):
    compared = adagradreg.compare([case_of(phantom)], optimizers=["sgd", "AdaGrad"])
    assert compared.transforms[1, "adagrad"].GetParameters() == result.transform.GetParameters()
    row, last = compared.summary()[1], result.record.history[-1]
    assert row["tre_mm"] == result.tre().after.mean
    assert row["similarity"] + row["regularizer"] == pytest.approx(last.losses[-1], abs=1e-6)
    assert "cannot reach p < 0.05" in str(compared)


def test_wilcoxon_is_over_the_cases_against_the_first_method(phantom):
    cases = [case_of(phantom, slice(n, None, 6)) for n in range(6)]
    seen = []
    compared = adagradreg.compare(
        cases, metrics=["lcc", "msd"], quality="fast", progress=seen.append
    )
    tre = [[run.tre.after.mean for run in compared.runs if run.method == m] for m in ("lcc", "msd")]
    assert compared.p_values() == {"msd": wilcoxon(*tre).pvalue}
    assert compared.notes() == ["The losses of different metrics cannot be compared."]
    assert [p.fraction for p in seen] == sorted(p.fraction for p in seen)
    assert seen[-1].fraction == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optimizers": ["adam", "Adam"]}, "two or more"),
        ({"optimizers": ["adam", "best"]}, "one of adagrad"),
        ({"optimizers": ["adam", "sgd"], "metrics": ["mi", "nmi"]}, "one thing"),
        ({"optimizer": "adam"}, "is what varies"),
        ({"estimators": ["am", "original"], "optimizer": "adam"}, "need the optimizer asgd"),
    ],
)
def test_a_comparison_that_makes_no_sense_is_refused(phantom, arguments, message):
    with pytest.raises(adagradreg.InputError, match=message):
        adagradreg.compare([case_of(phantom)], **arguments)


def test_the_command_writes_tables_plots_and_transforms(phantom_files, phantom, tmp_path, capsys):
    common = "compare fixed.nrrd moving.nrrd -o out --quality fast --overwrite"
    assert main(f"{common} --optimizers adam,sgd lbfgs".split()) == 0
    assert "no TRE" in capsys.readouterr().out
    flags = (
        "--fixed-landmarks f.txt --moving-landmarks m.txt --estimators am original --iterations 9,4"
    )
    assert main(f"{common} {flags}".split()) == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        *("summary.csv", "runs.csv", "convergence.png", "tre.png"),
        *("transform-case1-am.h5", "transform-case1-original.h5"),
    }
    with open("out/runs.csv") as file:
        for row in csv.DictReader(file):
            transform = sitk.ReadTransform(f"out/transform-case1-{row['method']}.h5")
            assert float(row["tre_mm"]) == pytest.approx(phantom.score(transform))
            assert int(row["iterations"]) <= 31


def test_one_failed_method_does_not_lose_the_others(phantom_files, monkeypatch, capsys):
    monkeypatch.setattr("adagradreg.numerics.optimizers.adam.Adam.size", lambda _, g: g * np.nan)
    assert (
        main(["compare", "fixed.nrrd", "moving.nrrd", "-o", "out", "--optimizers", "adam", "sgd"])
        == 1
    )
    assert "adam failed on case 1: The loss is not finite" in capsys.readouterr().out
    assert sitk.ReadTransform("out/transform-case1-sgd.h5").GetDimension() == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fixed.nrrd moving.nrrd fixed.nrrd", "do not make pairs"),
        ("fixed.nrrd moving.nrrd fixed.nrrd absent.nrrd", "does not exist"),
        ("fixed.nrrd moving.nrrd --fixed-landmarks f.txt", "do not match the cases"),
        ("fixed.nrrd moving.nrrd --steps fast", "steps"),
    ],
)
def test_bad_input_stops_it_before_any_work(phantom_files, words, message, capsys, monkeypatch):
    monkeypatch.setattr("adagradreg.registration.pair.Scan", None)
    assert main(f"compare {words} -o out".split()) == 2
    assert message in capsys.readouterr().err
