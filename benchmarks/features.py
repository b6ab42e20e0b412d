"""Each feature's time through Python and the command line, on three sizes of input."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import SimpleITK as sitk

import adagradreg
import md_tables
import peers
from cases import DATA, LandmarkCase, enlarged, landmark_case
from md_tables import Figure
from memory import measure_process

_ELASTIX_SCRIPT = """
import sys, itk
from peers import elastix_parameters
fixed, moving = (itk.imread(path, itk.F) for path in sys.argv[1:3])
warped, found = itk.elastix_registration_method(
    fixed, moving, parameter_object=elastix_parameters(warp=True), output_directory=sys.argv[3]
)
"""


def seconds(work: Callable[[], object], runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def command(*arguments: object) -> None:
    words = [sys.executable, "-m", "adagradreg", *map(str, arguments)]
    status = subprocess.run(words, capture_output=True).returncode
    assert status == (2 if "--no-such-flag" in words else 0), words


def sizes() -> dict[str, LandmarkCase]:
    lung = landmark_case("lung-4")
    return {
        "small": landmark_case("popi", "phase-0", "phase-5"),
        "512 x 512 x 160": enlarged(lung),
        "10 times a lung": enlarged(lung, (345, 276, 344), (0.93, 0.93, 0.93)),
    }


def _written(case: LandmarkCase, folder: Path) -> list[Path]:
    paths = [folder / "fixed.nrrd", folder / "moving.nrrd"]
    for image, path in zip((case.fixed, case.moving), paths, strict=True):
        sitk.WriteImage(image, path)
    return paths


def _times(case: LandmarkCase, folder: Path, device: str) -> Iterator[tuple[str, float]]:
    pair, paths, out = (case.fixed, case.moving), _written(case, folder), folder / "out"
    yield "Python: register", seconds(lambda: adagradreg.register(*pair, device=device), 3)
    result = adagradreg.register(*pair, device=device)
    yield "Python: warp", seconds(lambda: result.warp(case.moving), 3)
    yield "Python: warp backwards", seconds(lambda: result.apply(case.fixed, to="moving"))
    yield "Python: inverse", seconds(result.inverse)
    yield "Python: verdict", seconds(result.judge)
    yield "Python: report", seconds(lambda: result.report(folder / "report.html"))
    two = ["adagrad", "adam"]
    yield (
        "Python: compare two",
        seconds(lambda: adagradreg.compare([pair], optimizers=two, device=device)),
    )
    phases = [*pair, case.moving + 1]
    yield "Python: sequence of three", seconds(lambda: adagradreg.sequence(phases, device=device))
    (folder / "cases.csv").write_text(
        "id,fixed,moving\n" + "".join(f"{n},fixed.nrrd,moving.nrrd\n" for n in "ab")
    )
    yield (
        "Python: batch of two",
        seconds(lambda: adagradreg.batch(folder / "cases.csv", folder / "a", device=device)),
    )
    flags = ["-o", out, "--overwrite", "--device", device]
    for name, arguments in {
        "register": ["register", *paths, *flags],
        "apply": ["apply", out, paths[1], "-o", folder / "carried.nrrd"],
        "compare two": ["compare", *paths, "--optimizers", *two, *flags],
        "sequence of two": ["sequence", *paths, *flags],
        "batch of two": ["batch", folder / "cases.csv", *flags],
    }.items():
        yield f"command: {name}", seconds(lambda words=arguments: command(*words))


def print_times(device: str) -> None:
    columns: dict[str, dict[str, float]] = {}
    for name, case in sizes().items():
        with tempfile.TemporaryDirectory() as folder:
            columns[name] = dict(_times(case, Path(folder), device))
    print_columns(columns)


def print_columns(columns: dict[str, dict[str, float]]) -> None:
    print(f"\n{md_tables.table(['seconds', *columns])}")
    for name in next(iter(columns.values())):
        print(md_tables.row([name, *(f"{column[name]:.2f}" for column in columns.values())]))


def ratios() -> Iterator[Figure]:
    case = enlarged(landmark_case("lung-4"))
    own_s = seconds(lambda: adagradreg.register(case.fixed, case.moving, device="cpu"), 3)
    other_s = peers.elastix(case.fixed, case.moving)[1]
    yield Figure("512 x 512 x 160: times faster than elastix", other_s / own_s, at_least=20)
    result = adagradreg.register(case.fixed, case.moving, device="cpu")
    yield Figure("512 x 512 x 160: TRE, mm", case.score(result.transform))
    other_s = seconds(lambda: sitk.Resample(case.moving, case.fixed, result.transform))
    own_s = seconds(lambda: result.warp(case.moving), 3)
    yield Figure(
        "512 x 512 x 160: warping, times faster than SimpleITK", other_s / own_s, at_least=10
    )
    with tempfile.TemporaryDirectory() as folder:
        peak_gb = (
            measure_process(*_written(case, Path(folder)))[1] if sys.platform == "linux" else 0
        )
        yield Figure("512 x 512 x 160: peak memory, GB", peak_gb, 2)
        paths = [DATA / "lung-4" / f"{side}.nii.gz" for side in ("fixed", "moving")]
        script = [sys.executable, "-c", _ELASTIX_SCRIPT, *paths, folder]
        other_s = seconds(lambda: subprocess.run(script, cwd=Path(__file__).parent, check=True))
        own_s = seconds(
            lambda: command("register", *paths, "-o", Path(folder, "o"), "--overwrite"), 3
        )
    yield Figure(
        "the whole command, times faster than a script with elastix", other_s / own_s, at_least=3
    )
    yield Figure("--help, seconds", seconds(lambda: command("--help"), 3), 0.3)
    yield Figure(
        "an error in the arguments, seconds", seconds(lambda: command("--no-such-flag"), 3), 0.3
    )


def on_gpu() -> Iterator[Figure]:
    """Each pair is new to a process that is warm."""
    times, gaps = [], []
    for case in map(landmark_case, ("lung-1", "lung-4", "lung-5", "lung-9")):
        began = time.perf_counter()
        found = adagradreg.register(case.fixed, case.moving, device="cuda")
        times.append(time.perf_counter() - began)
        on_cpu = adagradreg.register(case.fixed, case.moving, device="cpu")
        gaps.append(abs(case.score(found.transform) - case.score(on_cpu.transform)))
    yield Figure(
        f"a new lung pair on {found.record.device}, ms", 1000 * statistics.mean(times[1:]), 50
    )
    yield Figure("its TRE against the CPU's, mm", max(gaps), 0.02)
