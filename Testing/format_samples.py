"""The real DICOM series, which the shared data holds as archives."""

import zipfile

from cases import DATA


def unpacked(name, folder):
    with zipfile.ZipFile(DATA / "formats" / f"{name}.zip") as archive:
        archive.extractall(folder)
    return folder
