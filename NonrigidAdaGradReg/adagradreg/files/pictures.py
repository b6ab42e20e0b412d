"""What ITK overlooks in PNG, JPEG, BMP and TIFF: a missing end, and ImageJ's voxel size."""

import re
import warnings
from pathlib import Path
from typing import Any

import SimpleITK as sitk
from PIL import BmpImagePlugin, TiffImagePlugin

from adagradreg.core.errors import InputError
from adagradreg.files import metadata
from adagradreg.files.units import header_unit_mm

_CONVERT = "set its voxel size in ImageJ (Image > Properties) and save it as a TIFF stack there"


def is_cut(path: Path, format_name: str) -> bool:
    if format_name == "JPEG":
        # An end mark must follow the last scan's start.
        data = path.read_bytes()
        return data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
    if format_name == "BMP":
        with BmpImagePlugin.BmpImageFile(path) as picture:
            picture.load()
    return False


def calibrate_tiff(image: sitk.Image, path: Path, name: str) -> None:
    """TIFF itself has no place for the distance between pages, so ImageJ writes it as text."""
    with warnings.catch_warnings(action="ignore"), TiffImagePlugin.TiffImageFile(path) as picture:
        tags: dict[int, Any] = dict(picture.tag_v2)
    description, depth = str(tags.get(TiffImagePlugin.IMAGEDESCRIPTION, "")), image.GetDepth()
    if "<OME" in description:
        _calibrate_ome(image, description, name)
        return
    is_imagej = description.startswith("ImageJ=")
    fields = dict(re.findall(r"^(\w+)=(.*)$", description, re.M)) if is_imagej else {}
    if int(fields.get("images", depth)) > max(depth, 1):
        raise InputError(f"{name} is cut short, or over 4 GB; save the complete stack as NRRD.")
    if depth and any(int(fields.get(axis, 1)) > 1 for axis in ("channels", "frames")):
        raise InputError(
            f"{name} is an ImageJ stack of channels or time points; save one volume by itself."
        )
    unit = fields.get("unit", "pixel")
    if unit.startswith("pixel"):
        if depth:
            raise InputError(f"{name} is a TIFF stack with no slice spacing; {_CONVERT}.")
        return
    resolutions = (TiffImagePlugin.X_RESOLUTION, TiffImagePlugin.Y_RESOLUTION)
    # ImageJ leaves out a spacing of 1.
    sizes = [*(1 / float(tags.get(tag) or 1) for tag in resolutions), fields.get("spacing", 1)]
    units = [fields.get(f"{axis}unit", unit) for axis in "xyz"]
    _set_spacing(image, sizes, units, name, "ImageJ's")
    metadata.mark_calibrated(image)


def _calibrate_ome(image: sitk.Image, description: str, name: str) -> None:
    fields = dict(re.findall(r'\b((?:Physical)?Size\w+)="([^"]*)"', description))
    depth, units = image.GetDepth(), [fields.get(f"PhysicalSize{a}Unit", "um") for a in "XYZ"]
    sizes = [fields.get(f"PhysicalSize{axis}") for axis in "XYZ"[: image.GetDimension()]]
    if depth and (None in sizes or int(fields.get("SizeZ", 1)) != depth):
        raise InputError(
            f"{name} is an OME-TIFF that is not one whole volume with a voxel size; {_CONVERT}."
        )
    if None not in sizes:
        _set_spacing(image, sizes, units, name, "OME's")


def _set_spacing(
    image: sitk.Image, sizes: list[Any], units: list[str], name: str, whose: str
) -> None:
    both = zip(sizes[: image.GetDimension()], units, strict=False)
    image.SetSpacing([abs(float(size)) * header_unit_mm(unit, name) for size, unit in both])
    spacing = " x ".join(f"{mm:.4g}" for mm in image.GetSpacing())
    metadata.noted(image, f"TIFF with {whose} voxel size, {spacing} mm")
