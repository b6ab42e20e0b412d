"""A DICOM file as frames, each with its own header. A classic file is one frame."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array
from adagradreg.core.text import quoted
from adagradreg.files.dicom.phase import Phase, is_projection
from adagradreg.files.limits import check_size

ORDER_TAGS = (
    *("TemporalPositionIdentifier", "TemporalPositionIndex", "TriggerTime"),
    *("NominalCardiacTriggerDelayTime", "AcquisitionNumber", "EchoNumbers"),
)
"""What can tell a series' volumes apart, and put them in order, where no phase is named."""
_PERCENT_TAGS = ("NominalPercentageOfRespiratoryPhase", "NominalPercentageOfCardiacPhase")
_TEXT_TAGS = ("SeriesDescription", "ImageComments", "FrameComments")
_SPACING_TAGS = (
    *("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"),
    "ImagePlanePixelSpacing",
)
_VALUE_TAGS = (
    *("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber"),
    *("Modality", "ImageType", "Rows", "Columns", "NumberOfFrames", "PhotometricInterpretation"),
    *("ImagePositionPatient", "ImageOrientationPatient", "SliceThickness", "SpacingBetweenSlices"),
    *("GridFrameOffsetVector", "SliceVector", "DimensionIndexValues", "FrameTime"),
    "EffectiveEchoTime",
    *("RescaleSlope", "RescaleIntercept", "DoseGridScaling", "DoseUnits"),
    *("PhysicalDeltaX", "PhysicalDeltaY", "PhysicalUnitsXDirection", "PhysicalUnitsYDirection"),
    *(*_SPACING_TAGS, *_PERCENT_TAGS, *_TEXT_TAGS, *ORDER_TAGS),
)
# The sequences that hold those, in enhanced, nuclear medicine and ultrasound files.
_GROUP_TAGS = (
    *("SharedFunctionalGroupsSequence", "DetectorInformationSequence"),
    *("SequenceOfUltrasoundRegions", "PixelMeasuresSequence", "PlanePositionSequence"),
    *("PlaneOrientationSequence", "PixelValueTransformationSequence", "FrameContentSequence"),
    *("RespiratorySynchronizationSequence", "CardiacSynchronizationSequence", "MREchoSequence"),
)
_PER_FRAME = "PerFrameFunctionalGroupsSequence"
_VALUES, _GROUPS = ({pydicom.tag.Tag(word) for word in tags} for tags in (_VALUE_TAGS, _GROUP_TAGS))
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_CENTIMETRES = 3


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int
    """Its place in the file."""
    header: dict[str, Any]
    position_lps: Array | None
    """That of its first pixel; None for a picture that has no place, as are its axes."""
    axes_lps: Array | None
    """As columns: along a row, down a column, and the normal."""

    def number(self, tag: str) -> float | None:
        try:
            return float(self.header[tag])
        except (KeyError, TypeError, ValueError):
            return None

    def values(self, tag: str) -> list[Any]:
        return _listed(self.header, tag)

    @cached_property
    def phase(self) -> Phase | None:
        texts = [str(self.header.get(tag, "")) for tag in _TEXT_TAGS]
        if is_projection(" ".join(map(str, [texts[0], *self.values("ImageType")]))):
            return None
        written = next(filter(None, map(Phase.written_in, filterfalse(is_projection, texts))), None)
        stated = next((n for n in map(self.number, _PERCENT_TAGS) if n is not None), None)
        return written if stated is None or (written and written.direction) else Phase(stated)

    @property
    def pixel_mm(self) -> Array | None:
        """Along a row, then down a column: DICOM has them the other way round."""
        for values in map(self.values, _SPACING_TAGS):
            if len(values) == 2 and min(values) > 0:
                return np.array(values[::-1], float)
        if all(self.number(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "XY"):
            return 10 * np.abs([self.number(f"PhysicalDelta{axis}") or 0.1 for axis in "XY"])
        return None

    @property
    def rescale(self) -> tuple[float, float]:
        """The slope and the intercept from stored values to real ones."""
        if scaling := self.number("DoseGridScaling"):
            return scaling, 0
        return self.number("RescaleSlope") or 1, self.number("RescaleIntercept") or 0


def frames_of(path: Path, name: str) -> list[Frame]:
    """Return none for a file that is no image, such as a plan."""
    with parsing(path, name):
        tags = [*_VALUE_TAGS, *_GROUP_TAGS, _PER_FRAME]
        data = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=tags)
        shared = _flattened(data)
        if "Rows" not in shared or "Columns" not in shared:
            storage = getattr(data.file_meta.get("MediaStorageSOPClassUID"), "name", "")
            is_image = "Image Storage" in storage or storage == "RT Dose Storage"
            if (is_image and "DoseUnits" not in shared) or (
                path.suffix.lower() == ".dcm" and not storage and not shared
            ):
                raise EOFError
            return []
        count = int(shared.get("NumberOfFrames") or 1)
        check_size([shared["Columns"], shared["Rows"], count], name)
        own = [_flattened(item) for item in data.get(_PER_FRAME) or ()]
        if count < 1 or (own and len(own) != count):
            raise EOFError
        if count > 1 and not any("ImagePositionPatient" in header for header in own):
            offsets_mm = _offsets_mm(shared | (own[0] if own else {}), count)
            if offsets_mm is None:
                return [Frame(path, 0, shared, None, None)]
        else:
            offsets_mm = np.zeros(count)
        return [
            _placed(path, index, shared | own[index] if own else shared, offset_mm)
            for index, offset_mm in enumerate(offsets_mm)
        ]


@contextmanager
def parsing(path: Path, name: str) -> Iterator[None]:
    """pydicom has no one type for a file that it cannot parse, and its warnings quote headers."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise InputError(
            f"{name} has a damaged or incomplete file, {quoted(path.name)}; copy it again."
        ) from error


def _flattened(data: Any) -> dict[str, Any]:
    """Return the values at any depth, by keyword. The deeper one counts."""
    elements = (data[tag] for tag in _VALUES & data.keys())
    header = {e.keyword: list(e.value) if e.VM > 1 else e.value for e in elements if e.VM}
    for tag in sorted(_GROUPS & data.keys()):
        for item in data[tag].value[:1]:
            header |= _flattened(item)
    return header


def _listed(header: dict[str, Any], tag: str) -> list[Any]:
    value = header.get(tag, [])
    return value if isinstance(value, list) else [value]


def _offsets_mm(header: dict[str, Any], count: int) -> Array | None:
    """Return each frame's distance from the first, in a file that places only that one."""
    if "GridFrameOffsetVector" in header:
        # They count from the first plane, or are the patient's z (PS3.3 C.8.8.3.2).
        offsets_mm = np.array(header["GridFrameOffsetVector"], float).reshape(count)
        return np.asarray(offsets_mm - offsets_mm[0])
    is_film = "FrameTime" in header or {"TOMO", "GATED TOMO"} & {*_listed(header, "ImageType")}
    if is_film or not header.get("SpacingBetweenSlices") or "ImagePositionPatient" not in header:
        return None
    numbers = np.array(header.get("SliceVector", range(count)), float).reshape(count)
    return np.asarray((numbers - numbers[0]) * float(header["SpacingBetweenSlices"]))


def _placed(path: Path, index: int, header: dict[str, Any], offset_mm: float) -> Frame:
    if {"ImagePositionPatient", "ImageOrientationPatient"} <= header.keys():
        across, down = np.array(header["ImageOrientationPatient"], float).reshape(2, 3)
        position = np.array(header["ImagePositionPatient"], float).reshape(3)
        axes = np.transpose([across, down, np.cross(across, down)])
        lengths = np.linalg.norm(axes, axis=0)
        if np.isfinite([*lengths, *position, offset_mm]).all() and lengths[2] > 0.9:
            axes /= lengths
            return Frame(path, index, header, position + offset_mm * axes[:, 2], axes)
        if not header.get("SOPClassUID", "").startswith(_SECONDARY_CAPTURE):
            raise ValueError("The orientation spans no plane.")
    return Frame(path, index, header, None, None)
