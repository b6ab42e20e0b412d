"""What the calling process has set, or is, must not change a result."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.usefixtures("phantom_files")
START = """
    import adagradreg, SimpleITK as sitk, torch

    def outcome(_=None):
        result = adagradreg.register("fixed.nrrd", "moving.nrrd", quality="fast")
        images = result.warped, result.jacobian_map(), result.apply("fixed.nrrd", to="moving")
        return [*map(sitk.Hash, images), str(result.verdict)]
"""


def run(code):
    command = [sys.executable, "-c", textwrap.dedent(START) + textwrap.dedent(code)]
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_the_callers_torch_settings_change_nothing_and_stay():
    code = """
        def report(progress):
            seen.add((torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.allow_tf32))

        plain, seen = outcome(), set()
        torch.set_float32_matmul_precision("medium")
        torch.set_default_dtype(torch.float64)
        with torch.autocast("cpu"), torch.device("meta"):
            print(outcome() == plain, torch.is_autocast_enabled("cpu"))
        adagradreg.register("fixed.nrrd", "moving.nrrd", stage="rigid", progress=report)
        print(seen, torch.get_float32_matmul_precision(), torch.get_default_dtype())
        torch.set_float32_matmul_precision("highest")
        torch.backends.fp32_precision = "tf32"
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"
        print(outcome() == plain, torch.backends.mkldnn.matmul.fp32_precision)
    """
    assert run(code).splitlines() == [
        "True True",
        "{('highest', False)} medium torch.float64",
        "True bf16",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only there is fork the usual way")
def test_a_forked_pool_works_or_says_what_to_do():
    code = """
        import multiprocessing

        def in_a_fork():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply_async(outcome).get(200)

        torch.rand(2000, 2000).exp().sum()
        print(in_a_fork()[-1].split()[0] == outcome()[-1].split()[0])
        try:
            in_a_fork()
        except adagradreg.RegistrationError as error:
            print("spawn" in str(error))
    """
    assert run(code).split() == ["True", "True"]
