"""The module as CMake installs it, in a process of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import slicer

from slicer_app import MODULE_FILE, ROOT

MODULE = MODULE_FILE.parent
HOST = """
import json, sys, time
from pathlib import Path
from slicer_app import application
already = set(sys.modules)
entry = application.load_module(Path(sys.argv[1]))
at_start = sorted(set(sys.modules) - already)
widget = application.open_panel(entry)
entry.NonrigidAdaGradRegTest().runTest()
worker = widget.logic.session.worker.process.processId()
slow = [name for name in ("torch", "SimpleITK", "numba") if name in sys.modules]
print(json.dumps([at_start, slow, worker]), flush=True)
widget.panel.ui.registerButton.click()
application.run_events(lambda: False)
"""


def listed_by_cmake():
    text = (MODULE / "CMakeLists.txt").read_text().replace("${MODULE_NAME}", MODULE_FILE.stem)
    return " ".join(re.findall(r"set\(MODULE_PYTHON_\w+([^)]*)\)", text)).split()


def test_cmake_lists_every_file():
    kinds = (".py", ".ui", ".png", ".toml", ".html")
    found = [p.relative_to(MODULE).as_posix() for p in MODULE.rglob("*") if p.suffix in kinds]
    # Slicer's own macro installs the CLI module.
    assert sorted([*listed_by_cmake(), "CLI/NonrigidAdaGradRegCLI.py"]) == sorted(found)


def test_slicer_finds_one_module_in_the_folder():
    assert list(MODULE.glob("*.py")) == [MODULE_FILE]
    assert re.search(
        r"^class NonrigidAdaGradReg\(ScriptedLoadableModule\)", MODULE_FILE.read_text(), re.M
    )
    assert json.loads((ROOT / "NonrigidAdaGradReg.json").read_text())["build_dependencies"] == [
        "PyTorch"
    ]


def is_running(process_id):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{process_id}/status").read_text()
    except OSError:
        return False


def test_an_installed_copy_starts_light_uses_its_own_engine_and_leaves_nothing(tmp_path):
    built, decoy, temporary = tmp_path / "qt scripted modüles", tmp_path / "site", tmp_path / "tmp"
    for name in listed_by_cmake():
        (built / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(MODULE / name, built / name)
    (decoy / "adagradreg").mkdir(parents=True)
    (decoy / "adagradreg" / "__init__.py").write_text("raise SystemExit('the wrong engine')")
    temporary.mkdir()
    paths = {"PYTHONPATH": f"{decoy}{os.pathsep}{ROOT / 'Testing'}", "TMPDIR": str(temporary)}
    command = [sys.executable, "-c", HOST, built / MODULE_FILE.name]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | paths, cwd=tmp_path
    ) as host:
        try:
            at_start, slow, worker = json.loads(host.stdout.readline())
            assert is_running(worker)
        finally:
            host.send_signal(signal.SIGKILL)
    assert at_start == [
        "NonrigidAdaGradReg",
        "NonrigidAdaGradRegLib",
        "NonrigidAdaGradRegLib.logic",
    ]
    assert slow == []
    deadline = time.monotonic() + 30
    while is_running(worker):
        assert time.monotonic() < deadline, "The worker outlived Slicer."
        time.sleep(0.05)
    assert [
        path for path in temporary.rglob("*") if path.is_file() and path.name != ".slicer-cache"
    ] == []


def test_sample_data_offers_the_phantom(monkeypatch):
    """Mirrors Modules/Scripted/SampleData/SampleData.py."""
    sources = []
    logic = types.SimpleNamespace(
        registerCustomSampleDataSource=lambda **source: sources.append(source)
    )
    monkeypatch.setitem(sys.modules, "SampleData", types.SimpleNamespace(SampleDataLogic=logic))
    slicer.app.emit("startupCompleted()")
    (source,) = sources
    assert Path(source["thumbnailFileName"]).is_file()
    assert len(source["uris"]) == len(source["fileNames"]) == len(source["nodeNames"])
    source["customDownloader"](source)
    assert slicer.util.getNode("Exhale landmarks").GetNumberOfControlPoints() == 40
