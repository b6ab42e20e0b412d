"""Three planes through one point of the fixed image, and pictures on them."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from adagradreg.core.geometry import Array, Box, Grid
from adagradreg.core.intensities import Intensities, grey
from adagradreg.core.settings import DEFAULTS
from adagradreg.files.images import image_on

_PIXELS_ACROSS = 300
# The sides that point right and up, as radiologists show them.
_SIDES = {"Axial": ("L", "A"), "Coronal": ("L", "S"), "Sagittal": ("P", "S")}
_LPS = {"L": (1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "S": (0, 0, 1)}


@dataclass(frozen=True)
class Plane:
    title: str
    right: str
    up: str
    grid: Grid

    def cut(
        self,
        image: sitk.Image,
        transform: sitk.Transform | None = None,
        outside: float = np.nan,
        interpolator: int = sitk.sitkLinear,
    ) -> Array:
        """Return the image on this plane, in rows from the top."""
        grid, transform = self.grid, transform or sitk.Transform()
        placement = grid.origin, grid.spacing, grid.direction
        cut = sitk.Resample(
            image, grid.size, transform, interpolator, *placement, outside, sitk.sitkFloat32
        )
        return np.asarray(sitk.GetArrayFromImage(cut)[0])


def planes_through(place_lps: Array, fixed: Grid) -> list[Plane]:
    if fixed.is_flat:
        return [_own_plane(fixed)]
    box, planes = Box.around(fixed.corners_lps()), []
    pixel_mm = float(box.extent_mm.max()) / _PIXELS_ACROSS
    for title, (right, up) in _SIDES.items():
        across, down = np.array(_LPS[right], float), -np.array(_LPS[up], float)
        normal = np.cross(across, down)
        size = np.maximum(np.round(np.abs([across, down]) @ box.extent_mm / pixel_mm), 1)
        centre = box.centre_mm + normal * (normal @ (place_lps - box.centre_mm))
        origin = centre - (size - 1) @ [across, down] * pixel_mm / 2
        direction = tuple(np.transpose([across, down, normal]).ravel().tolist())
        grid = Grid((*map(int, size), 1), (pixel_mm,) * 3, tuple(origin.tolist()), direction)
        planes.append(Plane(title, right, up, grid))
    return planes


def _own_plane(image: Grid) -> Plane:
    order = np.argsort(np.array(image.size) == 1, kind="stable")
    axes, extent_mm = (
        np.reshape(image.direction, (3, 3))[:, order],
        np.multiply(image.size, image.spacing)[order],
    )
    pixel_mm = float(extent_mm[:2].max()) / (2 * _PIXELS_ACROSS)
    size = np.maximum(np.round(extent_mm[:2] / pixel_mm), 1)
    origin = image.corners_lps().mean(axis=0) - axes[:, :2] @ (size - 1) * pixel_mm / 2
    grid = Grid(
        (*map(int, size), 1), (pixel_mm,) * 3, tuple(origin.tolist()), tuple(axes.ravel().tolist())
    )
    return Plane("", "", "", grid)


class Brightness:
    """An image from 0 to 1, in the window that the registration uses by default."""

    def __init__(self, image: sitk.Image) -> None:
        if image.GetNumberOfComponentsPerPixel() > 1:
            image = image_on(Grid.of(image), grey(sitk.GetArrayViewFromImage(image)))
        intensities = Intensities.of(sitk.GetArrayViewFromImage(image))
        self._image, self._background = image, intensities.background
        self._window = intensities.window(DEFAULTS["window_low"], DEFAULTS["window_high"])

    def on(self, plane: Plane, transform: sitk.Transform | None = None) -> Array:
        values = plane.cut(self._image, transform, self._background)
        return np.asarray(np.nan_to_num(np.interp(values, self._window, (0, 1))))


def overlaid(fixed: Array, moving: Array) -> Array:
    """Return magenta and green, which turn grey where they agree."""
    return np.dstack([fixed, moving, fixed])
