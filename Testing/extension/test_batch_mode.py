"""The scripted CLI module, through Slicer's own logic, and the one-liner."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from lxml import etree

import adagradreg
from adagradreg.core.slicer_description import description
from cases import DATA
from slicer_app import MODULE_FILE, cli, nodes

SCRIPT = MODULE_FILE.parent / "CLI" / "NonrigidAdaGradRegCLI.py"
ONE_LINER = MODULE_FILE.parent / "NonrigidAdaGradRegLib" / "run_command.py"
NAMES = ("fixedVolume", "movingVolume", "fixedLandmarks", "movingLandmarks")


def test_the_xml_is_current():
    advice = f"Run: python {SCRIPT.name} --xml > {SCRIPT.stem}.xml"
    assert SCRIPT.with_suffix(".xml").read_text() == description(adagradreg.__version__), advice


@pytest.mark.real("schemas")
def test_the_xml_follows_the_schema():
    # Its patterns have Qt's groups, which XML Schema lacks.
    text = (DATA / "schemas" / "ctkCmdLineModule.xsd").read_bytes().replace(b"(?:", b"(")
    schema = etree.XMLSchema(etree.fromstring(text))
    document = etree.parse(SCRIPT.with_suffix(".xml"))
    # The schema lacks these two, which Slicer's parser reads as it does a file.
    for parameter in document.iter("transform", "table"):
        parameter.tag = "file"
    # Slicer tells a returned value by its lack of a flag, which the schema demands.
    for returned in document.xpath("//string[not(longflag)]"):
        returned.getparent().remove(returned)
    assert schema.validate(document), schema.error_log


@pytest.fixture
def outputs():
    kinds = {"outputTransform": "Transform", "outputVolume": "ScalarVolume", "outputTable": "Table"}
    return {k: slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{v}Node") for k, v in kinds.items()}


def test_a_built_module_registers_what_the_views_show(phantom, inputs, outputs, tmp_path):
    shutil.copytree(SCRIPT.parent, tmp_path / "cli-modules")
    (tmp_path / "qt-scripted-modules").symlink_to(MODULE_FILE.parent)
    parent = nodes.add_transform(sitk.Euler3DTransform((0, 0, 0), 0, 0, 0.2, (30, 0, 0)))

    def move():
        for node in inputs[1::2]:
            node.SetAndObserveTransformNodeID(parent.GetID())

    settings = {"preset": "lung", "stiffness": 1.5, "window_high": 300, "early_stopping": False}
    parameters = dict(zip(NAMES, inputs, strict=True)) | outputs | settings
    node = cli.run_sync(cli.load(tmp_path / "cli-modules" / SCRIPT.name), parameters, move)
    assert node.GetErrorText() == ""
    assert node.GetParameterAsString("verdict") in ("pass", "review")
    seen_lps = slicer.util.arrayFromMarkupsControlPoints(inputs[3], world=True) * nodes.SIGNS
    mapped_lps = nodes.mapped_lps(
        outputs["outputTransform"].GetTransformFromParent(), phantom.fixed_lps
    )
    errors = np.linalg.norm(mapped_lps - seen_lps, axis=1)
    assert errors.mean() < 1.5
    assert float(outputs["outputTable"].GetCellText(7, 2)) == pytest.approx(errors[7], abs=1e-3)
    assert outputs["outputVolume"].GetImageData().GetDimensions() == phantom.fixed.GetSize()
    assert "filter-progress" not in node.GetOutputText()


@pytest.mark.usefixtures("errors_expected")
def test_a_curved_parent_is_refused(result, inputs, outputs):
    inputs[1].SetAndObserveTransformNodeID(nodes.add_transform(result.transform).GetID())
    node = cli.run_sync(cli.load(SCRIPT), dict(zip(NAMES, inputs, strict=True)) | outputs)
    assert node.GetStatus() == node.CompletedWithErrors
    assert "movingVolume is under a transform" in node.GetErrorText()


def run(script, *arguments, **options):
    return subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, **options
    )


@pytest.mark.usefixtures("phantom_files")
def test_the_module_reports_progress_and_needs_to_know_of_parents():
    arguments = [
        "--fixedVolume",
        "fixed.nrrd",
        "--movingVolume",
        "moving.nrrd",
        "--outputTransform",
        "t.h5",
    ]
    assert "main module" in run(SCRIPT, *arguments).stderr
    assert (
        "<filter-progress>1"
        in run(SCRIPT, *arguments, "--placements", "{}", "--stage", "rigid").stdout
    )


@pytest.mark.usefixtures("phantom_files")
def test_the_one_liner_passes_arguments_and_status_and_names_what_is_missing():
    command = ["--", "register", "fixed.nrrd", "moving.nrrd", "-o", "ö ut", "--quality", "fast"]
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import sys; sys.modules['tqdm'] = None")
    lacking = run(ONE_LINER, *command, env=os.environ | {"PYTHONPATH": "site"})
    assert (lacking.returncode, lacking.stderr.endswith("-m pip install tqdm\n")) == (2, True)
    assert [run(ONE_LINER, *command).returncode for _ in range(2)] == [0, 2]
    assert adagradreg.load("ö ut").record.settings.quality == "fast"
