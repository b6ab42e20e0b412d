import os

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import settings

import adagradreg
from adagradreg.studies.phantom import make_phantom
from cases import DATA, LandmarkCase

if "PYTEST_XDIST_WORKER" in os.environ:
    # Before torch loads. Threads that wait for a busy core make everything ten times slower.
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("real"):
        for folder in marker.args:
            if not (DATA / folder).is_dir():
                pytest.skip(f"the real case '{folder}' is absent; see docs/benchmarks.md")


@pytest.fixture(scope="session")
def phantom():
    made = make_phantom(voxel_mm=4)
    points = made.fixed_landmarks.points_lps, made.moving_landmarks.points_lps
    return LandmarkCase("phantom", made.fixed, made.moving, *points)


@pytest.fixture(scope="session")
def result(phantom):
    return adagradreg.register(
        phantom.fixed,
        phantom.moving,
        fixed_landmarks=phantom.fixed_lps,
        moving_landmarks=phantom.moving_lps,
    )


@pytest.fixture
def phantom_files(phantom, tmp_path, monkeypatch):
    """Work in a folder that holds the phantom."""
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(phantom.fixed, "fixed.nrrd")
    sitk.WriteImage(phantom.moving, "moving.nrrd")
    np.savetxt("f.txt", phantom.fixed_lps)
    np.savetxt("m.txt", phantom.moving_lps)


@pytest.fixture(scope="session")
def breathing(phantom):
    """Four phases that shift by known amounts, and their landmarks."""
    shifts_mm = np.outer([0, 1, 2, 1], [0, 2, -5.0])
    phases = [
        sitk.Resample(phantom.fixed, sitk.TranslationTransform(3, -shift), defaultPixelValue=-1000)
        for shift in shifts_mm
    ]
    return phases, [phantom.fixed_lps + shift for shift in shifts_mm]
