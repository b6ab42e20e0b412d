"""A folder that holds one DICOM series."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError

_IMAGE_POSITION = "0020|0032"
_TOLERANCE_VOXELS = 0.1


def read_series(folder: Path, name: str) -> sitk.Image:
    reader = sitk.ImageSeriesReader()
    warnings_were_shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    # ITK's warnings say less than the errors below.
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        series = reader.GetGDCMSeriesIDs(str(folder))
        if len(series) != 1:
            raise InputError(
                f"{name} is a folder with {len(series)} DICOM series; "
                "give an image file, or a folder that holds exactly one series."
            )
        files = reader.GetGDCMSeriesFileNames(str(folder), series[0])
        if len(files) == 1:
            return sitk.ReadImage(files[0])
        reader.SetFileNames(files)
        reader.MetaDataDictionaryArrayUpdateOn()
        image: sitk.Image = reader.Execute()
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(warnings_were_shown)
    # ITK stacks slices evenly and squarely, wherever they really are.
    for k in range(len(files)):
        position = [float(part) for part in reader.GetMetaData(k, _IMAGE_POSITION).split("\\")]
        index = image.TransformPhysicalPointToContinuousIndex(position)
        if not np.allclose(index, (0, 0, k), rtol=0, atol=_TOLERANCE_VOXELS):
            raise InputError(
                f"{name} has tilted, uneven, missing or repeated slices; "
                "load it in 3D Slicer and save it as one regular volume."
            )
    return image
