"""The package, as pip installs it, runs away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, **options):
    return subprocess.check_output([str(part) for part in command], text=True, **options)


def as_wheel(source):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def as_git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *command)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_runs_the_demo(package, tmp_path):
    source, target = tmp_path / "source", tmp_path / "site"
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "NonrigidAdaGradReg", source / "NonrigidAdaGradReg", ignore=leftovers)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(*PIP, "install", "--no-deps", "--target", target, package(source))

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert str(target) in run(
        sys.executable, "-c", "import adagradreg as a; print(a.__file__)", **options
    )
    program = next(target.glob("*/adagradreg.exe" if os.name == "nt" else "bin/adagradreg"))
    assert "mm after" in run(
        program, "demo", "-o", "out", "--preset", "lung", "--quality", "fast", **options
    )


def test_kernels_compile_once_though_their_folder_cannot_be_written(tmp_path):
    (tmp_path / "__pycache__").write_text("A file in its place stops even root.")
    (tmp_path / "tiny.py").write_text(
        "from adagradreg.numerics.kernels.launch import kernel\n@kernel\ndef one(x):\n    x[0] = 1"
    )
    paths = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "NonrigidAdaGradReg")}
    options = {"cwd": tmp_path, "env": os.environ | paths | {"NUMBA_DEBUG_CACHE": "1"}}
    code = "import numpy, tiny; tiny.one(numpy.zeros(1))"
    first, second = (run(sys.executable, "-c", code, **options) for _ in range(2))
    assert ("data saved" in first, "data loaded" in second) == (True, True)
