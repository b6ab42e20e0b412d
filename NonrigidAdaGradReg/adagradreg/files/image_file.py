"""The image formats that are read. ITK knows more, but misplaces or fills up some of those."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.requirements import missing
from adagradreg.files import metadata
from adagradreg.files.limits import check_size
from adagradreg.files.source_files import is_dicom, text_header
from adagradreg.files.units import header_unit_mm, mm_per

DICOM = "DICOM"
_ENDINGS = {
    "NIfTI": (".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz"),
    "NRRD": (".nrrd", ".nhdr"),
    "MetaImage": (".mha", ".mhd"),
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg"),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
}
_READERS = {"NRRD": "Nrrd", "MetaImage": "Meta"}
_IN_SLICER = "open it in 3D Slicer, check its voxel size and its sides, and save it as NRRD"
_IN_IMAGEJ = "open it in Fiji, and save it as TIFF"
# Each with its endings, and how to convert it.
_REFUSED = {
    "MINC": ((".mnc", ".mnc2", ".minc", ".mnc.gz"), "convert it with mnc2nii"),
    "FreeSurfer MGH": ((".mgh", ".mgz"), "convert it to NIfTI with mri_convert"),
    "Philips PAR/REC": ((".par", ".rec"), "convert it with dcm2niix"),
    "AFNI": ((".head", ".brik", ".brik.gz"), "convert it with 3dAFNItoNIFTI"),
    "VTK image": ((".vtk", ".vti"), _IN_SLICER),
    "GIPL": ((".gipl", ".gipl.gz"), _IN_SLICER),
    "MRC": ((".mrc", ".map"), _IN_SLICER),
    "HDF5": ((".h5", ".hdf5", ".hdf", ".he5", ".hd5"), _IN_SLICER),
    "Stimulate": ((".spr", ".sdt"), _IN_SLICER),
    "Bruker": (("2dseq",), _IN_SLICER),
    "Bio-Rad PIC": ((".pic",), _IN_IMAGEJ),
    "Zeiss LSM or CZI": ((".lsm", ".czi"), _IN_IMAGEJ),
    "JPEG 2000": ((".jp2", ".j2k"), _IN_IMAGEJ),
}
_SPACE_UNITS = re.compile(r"^(?:space units:|DistanceUnits *=)(.*)", re.M | re.I)
_AXIS_UNITS = re.compile(r"^units:(.*)", re.M | re.I)
_OTHER_SPACE = re.compile(
    r"^space: *((?:right|left).anterior.superior|[RL]AS)(.time|T)?", re.M | re.I
)


@contextmanager
def reading(path: Path, name: str) -> Iterator[None]:
    if not os.path.exists(path):
        raise InputError(f"{name} does not exist; check the path.")
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{name} may not be opened; check the files' permissions.") from error
    except (RuntimeError, OSError, EOFError, SyntaxError, ValueError, zlib.error) as error:
        raise InputError(
            f"{name} cannot be read; check that it is complete, not damaged, and in the format "
            "that its name says."
        ) from error


def format_of(path: Path, name: str) -> str:
    if path.is_dir():
        return DICOM
    lower = path.name.lower()
    for format_name, endings in _ENDINGS.items():
        if lower.endswith(endings):
            # Some scanners end their DICOM files in .img.
            return DICOM if lower.endswith(".img") and _has_dicom_mark(path) else format_name
    for format_name, (endings, remedy) in _REFUSED.items():
        if lower.endswith(endings) and not _has_dicom_mark(path):
            raise InputError(f"{name} is in the {format_name} format, which is not read; {remedy}.")
    if is_dicom(path):
        return DICOM
    raise InputError(
        f"{name} cannot be read, as it is none of {', '.join([DICOM, *_ENDINGS])}; {_IN_SLICER}."
    )


def _has_dicom_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_file(path: Path, name: str) -> sitk.Image:
    """Read any supported format but DICOM."""
    format_name = format_of(path, name)
    if format_name == "NIfTI":
        if problem := missing(["nibabel", "zlib_ng"]):
            raise InputError(problem)
        from adagradreg.files.nifti import read_nifti

        return read_nifti(path, name)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(f"{_READERS.get(format_name, format_name)}ImageIO")
    reader.ReadImageInformation()
    check_size(reader.GetSize(), name, reader.GetNumberOfComponents())
    if format_name in _READERS:
        return _in_millimetres(reader.Execute(), text_header(path), name)

    from adagradreg.files import pictures

    if pictures.is_cut(path, format_name):
        raise InputError(f"{name} is cut short; copy or download the complete file again.")
    image: sitk.Image = reader.Execute()
    if format_name == "TIFF":
        pictures.calibrate_tiff(image, path, name)
    return image


def _in_millimetres(image: sitk.Image, header: str, name: str) -> sitk.Image:
    """ITK passes over the unit, and turns a NRRD's axes to LPS but not its vectors."""
    if space := _OTHER_SPACE.search(header):
        if space[2]:
            raise InputError(
                f"{name} has a NRRD space with time in it, which ITK would turn half round; "
                "save it as NIfTI."
            )
        metadata.mark_not_lps_mm(image)
    of_space, of_axes = (
        re.findall(r'[^\s"]+', " ".join(line.findall(header)))
        for line in (_SPACE_UNITS, _AXIS_UNITS)
    )
    count = min(image.GetDimension(), 3)
    # An axis may also be one of time.
    lengths = of_space[:count] or list(filter(mm_per, of_axes))
    scales = [header_unit_mm(unit, name) for unit in lengths] or [1.0]
    if len(set(scales)) > 1:
        raise InputError(f"{name} has a different unit on each axis; save it in millimetres.")
    if scales[0] != 1:
        scale = np.where(np.arange(image.GetDimension()) < count, scales[0], 1)
        image.SetSpacing((scale * image.GetSpacing()).tolist())
        image.SetOrigin((scale * image.GetOrigin()).tolist())
        metadata.mark_not_lps_mm(image)
    return image
