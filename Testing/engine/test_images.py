import zipfile

import numpy as np
import pytest
import SimpleITK as sitk

from adagradreg import InputError
from adagradreg.files.images import as_registrable
from cases import DATA


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.mhd", "a b ü.nii"])
def test_volume_formats(tmp_path, phantom, name):
    sitk.WriteImage(phantom.fixed, tmp_path / name)
    assert sitk.Hash(as_registrable(tmp_path / name, "image")) == sitk.Hash(phantom.fixed)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_truncated_file_is_refused(tmp_path, phantom, name):
    path = tmp_path / name
    sitk.WriteImage(phantom.fixed, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="complete"):
        as_registrable(path, "image")


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (sitk.Image(9, 9, 9, sitk.sitkInt16), "same value everywhere"),
        (sitk.Image(9, 9, sitk.sitkInt16), "single slice"),
        (sitk.Image(4, 4, 9, sitk.sitkInt16), "under 8 voxels"),
        (sitk.Image([9, 9, 9, 3], sitk.sitkInt16), "4 dimensions"),
        (sitk.Image([9, 9, 9], sitk.sitkVectorUInt8, 3), "several values"),
        (np.zeros((9, 9, 9)), "pass a SimpleITK image"),
    ],
    ids=range(6),
)
def test_what_is_no_volume_is_refused(image, message):
    with pytest.raises(InputError, match=message):
        as_registrable(image, "image")


def test_the_size_limit_is_checked_from_the_header(tmp_path):
    fields = "type: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw"
    (tmp_path / "a.nrrd").write_text(f"NRRD0004\n{fields}\n\n")
    with pytest.raises(InputError, match="over the limit"):
        as_registrable(tmp_path / "a.nrrd", "image")


def write_series(folder, image, slices):
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k in slices:
        plane = image[:, :, k]
        position = image.TransformIndexToPhysicalPoint((0, 0, k))
        plane.SetMetaData("0008|0060", "CT")
        plane.SetMetaData("0020|000e", "1.2.3.4")
        plane.SetMetaData("0020|0032", "\\".join(map(str, position)))
        plane.SetMetaData("0020|0037", "1\\0\\0\\0\\1\\0")
        writer.SetFileName(str(folder / f"{99 - k}.dcm"))
        writer.Execute(plane)


def test_a_dicom_series_is_ordered_by_position(tmp_path, phantom):
    write_series(tmp_path, phantom.fixed, range(12))
    image = as_registrable(tmp_path, "image")
    assert sitk.Hash(image) == sitk.Hash(phantom.fixed[:, :, :12])
    assert (image.GetOrigin(), image.GetSpacing()) == (phantom.fixed.GetOrigin(), (4, 4, 4))


def test_a_missing_dicom_slice_is_not_closed_up(tmp_path, phantom):
    write_series(tmp_path, phantom.fixed, [0, 1, 2, 3, 5, 6, 7])
    with pytest.raises(InputError, match="missing"):
        as_registrable(tmp_path, "image")


@pytest.mark.real("formats")
@pytest.mark.parametrize(
    ("name", "message"),
    [("dicom-tilted-uneven", "tilted"), ("dicom-three-phases", "3 DICOM series")],
)
def test_real_dicom_that_would_be_misread_is_refused(tmp_path, name, message):
    with zipfile.ZipFile(DATA / "formats" / f"{name}.zip") as archive:
        for number, member in enumerate(archive.namelist()):
            (tmp_path / f"{number}.dcm").write_bytes(archive.read(member))
    with pytest.raises(InputError, match=message):
        as_registrable(tmp_path, "image")
