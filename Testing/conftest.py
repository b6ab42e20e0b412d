import pytest
from hypothesis import settings

import adagradreg
from adagradreg.studies.phantom import make_phantom
from cases import DATA, LandmarkCase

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
