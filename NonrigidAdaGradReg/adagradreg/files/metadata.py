"""What an image's header says about its values. Nothing about the patient is passed on."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import CALIBRATED_KEY, RESAMPLED_KEY
from adagradreg.core.text import quoted

# These are ITK's keys, so that an image which the user has read with SimpleITK tells the same.
_MODALITY, _DOSE_UNITS = "0008|0060", "3004|0002"
_DOSE_OFFSETS, _DOSE_SCALING = "3004|000c", "3004|000e"
_INTENT_CODE, _INTENT_NAME = "intent_code", "intent_name"
_KEPT = re.compile(r"Segment\d+_\w+|Segmentation_(Master|Source)Representation|DoseUnit\w*")
_READING, _IS_2D, _NOT_LPS_MM = "adagradreg_reading", "adagradreg_2d", "adagradreg_not_lps_mm"
_LABEL_INTENTS, _FSL_INTENTS = ("1002", "1003"), tuple(map(str, range(2006, 2019)))
_MAKERS = {"NREG_TRANS": "NiftyReg", "Mapping": "SPM"}


def noted(image: sitk.Image, reading: str) -> sitk.Image:
    if reading:
        image.SetMetaData(_READING, reading)
    return image


def reading_of(image: sitk.Image) -> str:
    return text_of(image, _READING)


def mark_resampled(image: sitk.Image) -> None:
    image.SetMetaData(RESAMPLED_KEY, "1")


def mark_calibrated(image: sitk.Image) -> None:
    image.SetMetaData(CALIBRATED_KEY, "1")


def mark_modality(image: sitk.Image, modality: str, dose_units: str) -> None:
    for key, value in [(_MODALITY, modality), (_DOSE_UNITS, dose_units)]:
        if value:
            image.SetMetaData(key, value)


def mark_intent(image: sitk.Image, code: int, name: str) -> None:
    image.SetMetaData(_INTENT_CODE, str(code))
    image.SetMetaData(_INTENT_NAME, name)


def mark_not_lps_mm(image: sitk.Image) -> None:
    """Its grid was converted, but any vectors in it were not."""
    image.SetMetaData(_NOT_LPS_MM, "1")


def foreign_convention(field: sitk.Image) -> str | None:
    """Return whose convention the vectors follow, if that is not ITK's."""
    if text_of(field, _INTENT_CODE) in _FSL_INTENTS:
        return "FSL"
    unconverted = "RAS, or of another unit" if field.HasMetaDataKey(_NOT_LPS_MM) else None
    return _MAKERS.get(text_of(field, _INTENT_NAME), unconverted)


def stated_kind(image: sitk.Image) -> str | None:
    if segment_numbers(image):
        return "segmentation"
    if text_of(image, _MODALITY) == "RTDOSE" or image.HasMetaDataKey("DoseUnitName"):
        return "dose"
    return "labels" if text_of(image, _INTENT_CODE) in _LABEL_INTENTS else None


def is_from_scanner(image: sitk.Image) -> bool:
    return text_of(image, _MODALITY) in ("CT", "MR", "PT", "NM")


def with_dose_scaled(image: sitk.Image, name: str) -> sitk.Image:
    """SimpleITK reads an RTDOSE's stored numbers, and spaces its planes evenly."""
    if not (scaling := text_of(image, _DOSE_SCALING)):
        return image
    gaps_mm = np.diff(list(map(float, text_of(image, _DOSE_OFFSETS).replace("\\", " ").split())))
    if not np.allclose(gaps_mm, image.GetSpacing()[-1], rtol=0.01):
        raise InputError(f"{name} is an RTDOSE whose planes were misplaced; give its DICOM file.")
    if sitk.GetArrayViewFromImage(image).dtype.kind == "f":
        return image
    scaled = copied(image, sitk.Cast(image, sitk.sitkFloat32) * float(scaling))
    mark_modality(scaled, "RTDOSE", "")
    return scaled


def with_keys_of(source: sitk.Image, part: sitk.Image) -> sitk.Image:
    """ITK gives a part of an image no metadata."""
    for key in source.GetMetaDataKeys():
        if key.startswith("adagradreg") or key in (_MODALITY, _INTENT_CODE, _INTENT_NAME):
            part.SetMetaData(key, source.GetMetaData(key))
    return part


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
            f"{quoted(path.name)} would lose the segments' names and layers; "
            "end the name in .seg.nrrd."
        )
