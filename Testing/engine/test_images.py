import struct
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from adagradreg import InputError
from adagradreg.files.images import as_registrable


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
        (sitk.Image([9, 9, 9], sitk.sitkComplexFloat32), "complex"),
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


@pytest.mark.parametrize("name", ["A.NII.GZ", "Ж 肺.NRRD", "a.MHA", "a.Mha"])
def test_endings_in_upper_case(tmp_path, phantom, name):
    sitk.WriteImage(phantom.fixed, tmp_path / f"_{name.lower()}")
    (tmp_path / f"_{name.lower()}").rename(tmp_path / name)
    assert sitk.Hash(as_registrable(tmp_path / name, "image")) == sitk.Hash(phantom.fixed)


def test_one_volume_is_taken_from_four_dimensions(tmp_path, phantom):
    sitk.WriteImage(sitk.JoinSeries([phantom.fixed, phantom.moving]), tmp_path / "a.nii")
    assert sitk.Hash(as_registrable(f"{tmp_path}/a.nii#1", "image")) == sitk.Hash(phantom.moving)
    assert as_registrable(sitk.JoinSeries([phantom.fixed]), "image").GetDimension() == 3


def test_a_sheared_nifti_is_refused_though_its_qform_is_square(tmp_path, phantom):
    sitk.WriteImage(phantom.fixed, tmp_path / "a.nii")
    data = bytearray((tmp_path / "a.nii").read_bytes())
    struct.pack_into("<f", data, 304, 1.3)  # How y follows the slice number.
    (tmp_path / "a.nii").write_bytes(data)
    with pytest.raises(InputError, match="sheared"):
        as_registrable(tmp_path / "a.nii", "image")


def test_a_cut_jpeg_is_refused(tmp_path):
    pixels = np.random.default_rng(0).integers(255, size=(90, 90), dtype=np.uint8)
    sitk.WriteImage(sitk.GetImageFromArray(pixels), tmp_path / "a.jpg")
    assert as_registrable(tmp_path / "a.jpg", "image").GetSize() == (90, 90, 1)
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:3000])
    with pytest.raises(InputError, match="cut short"):
        as_registrable(tmp_path / "a.jpg", "image")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_what_is_over_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path, phantom):
    header = "NRRD0004\ntype: short\ndimension: {}\nsizes: {}\nendian: little\nencoding: gzip\n\n"
    (tmp_path / "huge.nrrd").write_text(header.format(3, "2000 2000 2000"))
    (tmp_path / "long.nrrd").write_text(header.format(4, "512 512 500 100"))
    (tmp_path / "many.txt").write_text("1 2 3\n" * 1_000_001)
    (tmp_path / "cases.csv").write_text("id,fixed,moving\n" + "a,b,c\n" * 100_200)
    sitk.WriteImage(phantom.fixed, tmp_path / "a.nrrd")
    vast = sitk.Image(phantom.fixed)
    vast.SetSpacing([400] * 3)
    sitk.WriteImage(vast, tmp_path / "vast.nrrd")
    code = (
        "import resource, sys; from adagradreg.cli import main;"
        "resource.setrlimit(resource.RLIMIT_DATA, [3 << 30] * 2);"
        "resource.setrlimit(resource.RLIMIT_CPU, [60] * 2);"
        "print([main([*command.split(), '-o', 'out']) for command in sys.argv[1:]])"
    )
    commands = [
        "register huge.nrrd a.nrrd",
        "sequence long.nrrd",
        "register a.nrrd a.nrrd --fixed-landmarks many.txt --moving-landmarks many.txt",
        "batch cases.csv",
        "register vast.nrrd vast.nrrd --preset qiao2014",
    ]
    done = subprocess.run(
        [sys.executable, "-c", code, *commands], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr.count("over the limit")) == (str([2] * 5), 5), (
        done.stderr
    )
