"""AboArab, El-Khobby and Ashour (2021): Tables 2 to 4, and Figures 3 and 5."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import adagradreg
from adagradreg.core.comparison import COLOURS
from adagradreg.report.comparison import new_figure
from adagradreg.studies.compare import Comparison
from cases import SETS, LandmarkCase, centre_of
from md_tables import claims, table
from memory import measure_process

OPTIMIZERS = ("adagrad", "adamp", "adamax", "rangerqh", "sgd", "lbfgs")
# Table 2: before, then each optimizer, for phases 1 to 9.
PAPER_TRE = np.array(
    [
        [0.468, 0.549, 0.553, 0.550, 0.568, 0.53, 0.71],
        [0.745, 0.836, 0.868, 0.862, 0.871, 0.76, 0.87],
        [2.161, 1.368, 1.326, 1.322, 1.325, 1.99, 1.67],
        [4.305, 2.222, 2.219, 2.228, 2.221, 3.82, 2.25],
        [5.747, 2.954, 2.953, 2.992, 2.989, 5.08, 3.27],
        [6.154, 3.096, 3.106, 3.094, 3.093, 5.35, 3.53],
        [5.066, 2.619, 2.623, 2.613, 2.627, 4.38, 2.68],
        [3.563, 2.051, 2.069, 2.067, 2.051, 3.09, 1.96],
        [1.914, 1.347, 1.340, 1.347, 1.350, 1.75, 1.34],
    ]
)
PAPER_NCC = (0.99678, 0.9969, 0.99687, 0.99687, 0.9907, 0.9936)
PAPER_DIFFUSION = (3.71e-5, 7.72e-5, 5.83e-5, 5.57e-5, 8.5e-7, 2.38e-5)
SIZE, SPACING_MM = (482, 360, 141), (0.976, 0.976, 2)
STEPS = {"the paper's steps": {}, "automatic steps": {"steps": []}}


def section(pictures: Path) -> str:
    cases = list(SETS["popi"]())
    pairs = [(c.fixed, c.moving, c.fixed_lps, c.moving_lps) for c in cases]
    compared = {
        name: adagradreg.compare(
            pairs, optimizers=OPTIMIZERS, preset="aboarab2021", device="cpu", **steps
        )
        for name, steps in STEPS.items()
    }
    # Indexed by case, optimizer and column.
    figures = {name: np.stack(list(c.figures().values()), axis=1) for name, c in compared.items()}
    before = np.array([case.score(sitk.Transform()) for case in cases])
    _draw(pictures, before, figures)
    seconds, peak_gb = _at_full_size(cases[4])
    return "\n\n".join(
        [
            "## AboArab, El-Khobby and Ashour (2021)",
            "The preset `aboarab2021` on POPI, phase 0 against the nine others. What differs: our copy "
            "of the scans has 5 x 5 x 6 mm voxels, not 0.976 x 0.976 x 2, so the knots keep the "
            "paper's spacing in millimetres and the two finest levels see the same images. We refit "
            "one spline at each level, penalise knot differences, do not mask the couch, and unfold "
            "the result. L-BFGS makes one update an iteration. The paper gives TRE in pixels, but "
            "its values before registration match millimetres.",
            claims(_claims(compared, figures)),
            "### Table 2: mean TRE in mm, with the paper's in brackets",
            *(f"With {name}:\n\n{_tre_table(before, found)}" for name, found in figures.items()),
            "### Table 3: correlation and weighted diffusion at the end, as means over the phases",
            _loss_table(figures),
            "### Table 4: mean (SD) TRE in mm",
            _overview(compared),
            "The other columns of that table quote other studies: 1.9 to 2.8 mm.",
            "### Figures 3 and 5",
            f"![TRE before and after AdaGrad]({pictures.name}/aboarab-3.png)",
            f"![Mean TRE and time of each optimizer]({pictures.name}/aboarab-5.png)",
            "### At the paper's size",
            f"Phases 0 and 5, resampled to 482 x 360 x 141, take {seconds:.0f} s and {peak_gb:.1f} GB "
            "(targets: 120 s and 4 GB). The paper took 50.7 minutes on a GPU. Upsampled scans are "
            "smooth, so early stopping may come sooner than on the originals.",
        ]
    )


def _claims(
    compared: dict[str, Comparison], figures: dict[str, np.ndarray]
) -> list[tuple[str, bool, str]]:
    found = []
    for name, numbers in figures.items():
        tre, p = (
            dict(zip(OPTIMIZERS, numbers[:, :, 0].mean(axis=0), strict=True)),
            compared[name].p_values(),
        )
        seconds = dict(zip(OPTIMIZERS, numbers[:, :, 4].mean(axis=0), strict=True))
        rival = min(OPTIMIZERS[1:], key=tre.__getitem__)
        quickest = min(OPTIMIZERS[1:4], key=seconds.__getitem__)

        def against(other: str, tre: dict[str, float] = tre, p: dict[str, float] = p) -> str:
            return f"{tre['adagrad']:.2f} mm against {other}'s {tre[other]:.2f}, p = {p[other]:.3f}"

        found += [
            (f"AdaGrad reaches 1.893 ({name})", tre["adagrad"] <= 1.89, f"{tre['adagrad']:.2f} mm"),
            (f"AdaGrad is the most accurate ({name})", tre["adagrad"] < tre[rival], against(rival)),
            (
                f"SGD's TRE is 57% higher ({name})",
                tre["sgd"] > 1.4 * tre["adagrad"],
                against("sgd"),
            ),
            (
                f"AdaGrad is the quickest adaptive rule ({name})",
                seconds["adagrad"] < seconds[quickest],
                f"{seconds['adagrad']:.1f} s against {quickest}'s {seconds[quickest]:.1f}",
            ),
        ]
    return found


def _tre_table(before: np.ndarray, figures: np.ndarray) -> str:
    ours = np.column_stack([before, figures[:, :, 0]])
    lines = [
        *zip(range(1, 10), ours, PAPER_TRE, strict=True),
        ("mean", ours.mean(0), PAPER_TRE.mean(0)),
    ]
    rows = [
        [name, *(f"{a:.2f} ({b:.2f})" for a, b in zip(own, paper, strict=True))]
        for name, own, paper in lines
    ]
    return table(["phase", "before", *OPTIMIZERS], rows)


def _loss_table(figures: dict[str, np.ndarray]) -> str:
    rows = [
        ["correlation, paper", *PAPER_NCC],
        ["diffusion, paper", *(f"{n:.1e}" for n in PAPER_DIFFUSION)],
    ]
    for name, numbers in figures.items():
        rows.append([f"correlation, {name}", *(f"{-n:.4f}" for n in numbers[:, :, 1].mean(axis=0))])
        rows.append([f"diffusion, {name}", *(f"{n:.1e}" for n in numbers[:, :, 2].mean(axis=0))])
    return table(["", *OPTIMIZERS], sorted(rows, key=lambda row: str(row[0])[:4]))


def _overview(compared: dict[str, Comparison]) -> str:
    rows = [["paper", "3.3 (1.8)", "1.8 (1.0)"]]
    for name, comparison in compared.items():
        tres = [run.tre for run in comparison.runs if run.method == "adagrad"]
        errors = [
            np.concatenate([getattr(t, when).distances for t in tres])
            for when in ("before", "after")
        ]
        rows.append([name, *(f"{e.mean():.1f} ({e.std(ddof=1):.1f})" for e in errors)])
    return table(["", "before", "AdaGrad"], rows)


def _draw(pictures: Path, before: np.ndarray, figures: dict[str, np.ndarray]) -> None:
    figure = new_figure(7, 3.8)
    panel, phases = figure.subplots(), range(1, 10)
    panel.plot(phases, before, "o-", color=COLOURS[-1], label="before")
    panel.plot(phases, PAPER_TRE[:, 1], "s--", color=COLOURS[-2], label="the paper")
    for (name, numbers), colour in zip(figures.items(), COLOURS, strict=False):
        panel.plot(phases, numbers[:, 0, 0], "o-", color=colour, label=name)
    panel.set(xlabel="Phase", ylabel="Mean TRE (mm)", ylim=(0, None))
    panel.legend()
    figure.savefig(pictures / "aboarab-3.png", dpi=100)

    figure, places = new_figure(10, 3.8), np.arange(len(OPTIMIZERS))
    accuracy, speed = figure.subplots(1, 2)
    accuracy.bar(
        places - 0.27, PAPER_TRE[:, 1:].mean(axis=0), 0.27, color=COLOURS[-1], label="the paper"
    )
    for index, (name, numbers) in enumerate(figures.items()):
        accuracy.bar(
            places + 0.27 * index, numbers[:, :, 0].mean(0), 0.27, color=COLOURS[index], label=name
        )
        speed.bar(
            places + 0.27 * (index - 0.5), numbers[:, :, 4].mean(0), 0.27, color=COLOURS[index]
        )
    for panel, label in [(accuracy, "Mean TRE (mm)"), (speed, "Seconds a pair")]:
        panel.set_xticks(places, OPTIMIZERS)
        panel.set_ylabel(label)
    figure.legend(loc="outside upper center", ncols=3)
    figure.savefig(pictures / "aboarab-5.png", dpi=100)


def _at_full_size(case: LandmarkCase) -> tuple[float, float]:
    origin = (centre_of(case.fixed) - np.multiply(np.subtract(SIZE, 1), SPACING_MM) / 2).tolist()
    grid = (
        SIZE,
        sitk.Transform(),
        sitk.sitkLinear,
        origin,
        SPACING_MM,
        case.fixed.GetDirection(),
        -1024,
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "fixed.nrrd"), Path(folder, "moving.nrrd")
        for image, path in zip((case.fixed, case.moving), paths, strict=True):
            sitk.WriteImage(sitk.Resample(image, *grid), path)
        return measure_process(*paths, preset="aboarab2021")
