"""What an image's header says about its values. Nothing about the patient is passed on."""

import re
from pathlib import Path

import SimpleITK as sitk

from adagradreg.core.errors import InputError

_MODALITY, _DOSE_UNITS = "0008|0060", "3004|0002"
_KEPT = re.compile(r"Segment\d+_\w+|Segmentation_(Master|Source)Representation|DoseUnit\w*")
_READING, _IS_2D = "adagradreg_reading", "adagradreg_2d"
RESAMPLED = "resampled"


def noted(image: sitk.Image, reading: str) -> sitk.Image:
    image.SetMetaData(_READING, reading)
    return image


def reading_of(image: sitk.Image) -> str:
    return text_of(image, _READING)


def marked_2d(image: sitk.Image) -> sitk.Image:
    image.SetMetaData(_IS_2D, "1")
    return image


def dimension_of(image: sitk.Image) -> int:
    """Return that of the image as it was given."""
    return 2 if image.HasMetaDataKey(_IS_2D) else 3


def segment_numbers(image: sitk.Image) -> list[int]:
    """Return the N of each `SegmentN_` in the header of a Slicer segmentation."""
    keys = (re.fullmatch(r"Segment(\d+)_ID", key) for key in image.GetMetaDataKeys())
    return sorted(int(key[1]) for key in keys if key)


def text_of(image: sitk.Image, key: str, default: object = "") -> str:
    return str(image.GetMetaData(key) if image.HasMetaDataKey(key) else default).strip()


def is_dose(image: sitk.Image) -> bool:
    return text_of(image, _MODALITY) == "RTDOSE" or image.HasMetaDataKey("DoseUnitName")


def copied(source: sitk.Image, target: sitk.Image) -> sitk.Image:
    """Give the target the source's segments and dose unit, and return it."""
    for key in filter(_KEPT.fullmatch, source.GetMetaDataKeys()):
        target.SetMetaData(key, source.GetMetaData(key))
    if unit := text_of(source, _DOSE_UNITS):
        target.SetMetaData("DoseUnitName", unit)
    for number in segment_numbers(source):
        extent = " ".join(f"0 {count - 1}" for count in target.GetSize())
        target.SetMetaData(f"Segment{number}_Extent", extent)
    return target


def check_format(image: sitk.Image, path: Path) -> None:
    if segment_numbers(image) and path.suffix.lower() != ".nrrd":
        raise InputError(
            f"'{path.name}' would lose the segments' names and layers; end the name in .seg.nrrd."
        )
