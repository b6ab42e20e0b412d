"""The real cases, and how each is scored. `docs/benchmarks.md` lists the data."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array
from adagradreg.core.transforms import map_points

DATA = Path(os.environ.get("ADAGRADREG_DATA", Path(__file__).parents[2] / "shared" / "data"))
LUNGS = ("lung-1", "lung-4", "lung-5", "lung-9")
LIVERS = ("liver-1", "liver-2", "liver-3")


@dataclass(frozen=True)
class LandmarkCase:
    name: str
    fixed: sitk.Image
    moving: sitk.Image
    fixed_lps: Array
    moving_lps: Array

    def errors(self, transform: sitk.Transform) -> Array:
        return np.linalg.norm(map_points(transform, self.fixed_lps) - self.moving_lps, axis=1)

    def score(self, transform: sitk.Transform) -> float:
        """Return the mean TRE in millimetres."""
        return float(self.errors(transform).mean())


@dataclass(frozen=True)
class LabelCase:
    name: str
    fixed: sitk.Image
    moving: sitk.Image
    fixed_labels: sitk.Image
    moving_labels: sitk.Image
    labels: Sequence[int]
    region: sitk.Image | None = None

    def score(self, transform: sitk.Transform) -> float:
        """Return the mean Dice coefficient."""
        carried = sitk.Resample(
            self.moving_labels, self.fixed_labels, transform, sitk.sitkNearestNeighbor
        )
        own, other = sitk.GetArrayFromImage(self.fixed_labels), sitk.GetArrayFromImage(carried)
        if self.region is not None:
            inside = sitk.GetArrayViewFromImage(self.region) > 0
            own, other = own[inside], other[inside]
        both, own, other = (
            np.bincount(a.ravel(), minlength=256) for a in (own[own == other], own, other)
        )
        return float(np.mean([2 * both[n] / (own[n] + other[n]) for n in self.labels]))


Case = LandmarkCase | LabelCase


def _image(folder: str, name: str) -> sitk.Image:
    return sitk.ReadImage(str(DATA / folder / f"{name}.nii.gz"))


def landmark_case(folder: str, fixed: str = "fixed", moving: str = "moving") -> LandmarkCase:
    points = [np.loadtxt(DATA / folder / f"{name}.txt") for name in (fixed, moving)]
    name = folder if moving == "moving" else f"{folder} {moving}"
    return LandmarkCase(name, _image(folder, fixed), _image(folder, moving), *points)


def label_case(folder: str, labels: Sequence[int], moving: str = "moving") -> LabelCase:
    names = ("fixed", moving, "fixed-labels", f"{moving}-labels")
    a, b, c, d = (_image(folder, name) for name in names)
    return LabelCase(folder if moving == "moving" else f"{folder} {moving}", a, b, c, d, labels)


def histology() -> LandmarkCase:
    images = [sitk.ReadImage(DATA / "histology" / f"{side}.jpg") for side in ("fixed", "moving")]
    points = [
        np.loadtxt(DATA / "histology" / f"{side}.csv", delimiter=",", skiprows=1)[:, 1:]
        * image.GetSpacing()
        for side, image in zip(("fixed", "moving"), images, strict=True)
    ]
    return LandmarkCase("histology", *images, *points)


def displaced(image: sitk.Image, motion: sitk.Euler3DTransform) -> sitk.Image:
    """Return the same voxels at another place."""
    image = sitk.Image(image)
    turn = np.reshape(motion.GetMatrix(), (3, 3))
    image.SetOrigin(motion.TransformPoint(image.GetOrigin()))
    image.SetDirection((turn @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    return image


def enlarged(
    case: LandmarkCase,
    size: tuple[int, ...] = (512, 512, 160),
    spacing: tuple[float, ...] = (0.625, 0.5, 2),
) -> LandmarkCase:
    def enlarge(image: sitk.Image) -> sitk.Image:
        grid = (image.GetOrigin(), spacing, image.GetDirection())
        return sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, *grid, -1000)

    return replace(case, fixed=enlarge(case.fixed), moving=enlarge(case.moving))


def centre_of(image: sitk.Image) -> tuple[float, ...]:
    return image.TransformContinuousIndexToPhysicalPoint([(n - 1) / 2 for n in image.GetSize()])


def _remapped_lungs() -> Iterator[Case]:
    for case in map(landmark_case, LUNGS):
        yield replace(case, moving=sitk.Abs(case.moving + 450))


def _displaced_calves() -> Iterator[Case]:
    case = label_case("ct-mr", [1])
    for axis, shift_mm in [(0, (0, 0, -30)), (1, (21.2, 21.2, 0)), (2, (-17.3, 17.3, 17.3))]:
        motion = sitk.Euler3DTransform(
            centre_of(case.moving), *np.radians(10 * np.eye(3)[axis]), shift_mm
        )
        yield replace(
            case,
            name=f"ct-mr turned about {'LPS'[axis]}",
            moving=displaced(case.moving, motion),
            moving_labels=displaced(case.moving_labels, motion),
        )


def _outside_livers() -> Iterator[Case]:
    for case in map(landmark_case, LIVERS):
        own, other = (
            np.loadtxt(DATA / case.name / f"{s}-outside.txt") for s in ("fixed", "moving")
        )
        yield replace(case, fixed_lps=own, moving_lps=other)


def _cone_beams() -> Iterator[Case]:
    for moving in ("moving-1", "moving-2"):
        yield replace(
            label_case("cone-beam", [1, 2], moving), region=_image("cone-beam", "fixed-roi")
        )


SETS: dict[str, Callable[[], Iterator[Case]]] = {
    "lungs": lambda: map(landmark_case, LUNGS),
    "livers": lambda: map(landmark_case, LIVERS),
    "outside-livers": _outside_livers,
    "follow-up": lambda: map(landmark_case, ["follow-up"]),
    "popi": lambda: (landmark_case("popi", "phase-0", f"phase-{n}") for n in range(1, 10)),
    "brain": lambda: iter(
        [label_case("brain", np.loadtxt(DATA / "brain" / "labels.txt", int).tolist())]
    ),
    "remapped-lungs": _remapped_lungs,
    "ct-mr": lambda: iter([label_case("ct-mr", [1])]),
    "displaced-ct-mr": _displaced_calves,
    "cone-beam": _cone_beams,
    "histology": lambda: iter([histology()]),
}
