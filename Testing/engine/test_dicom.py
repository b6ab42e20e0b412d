import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import adagradreg
from adagradreg import InputError
from adagradreg.core.geometry import Grid
from adagradreg.files.images import as_image
from adagradreg.files.metadata import reading_of
from adagradreg.files.phases import as_phases
from format_samples import unpacked

SLOPE = np.array([3, -5, 7])


def write_slices(folder, places_lps, axes=None, offset=0, **tags):
    """Each pixel's value is linear in its own place, so any interpolation keeps it exact."""
    axes = np.eye(3) if axes is None else axes
    for number, place in enumerate(np.array(places_lps, float)):
        rows, columns = np.indices((12, 14, 1))[:2]
        values = (place + 2 * columns * axes[:, 0] + 3 * rows * axes[:, 1]) @ SLOPE + offset
        data, scale = pydicom.Dataset(), 1 if number == 0 else 0.25
        data.file_meta = pydicom.dataset.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        data.set_pixel_data((values / scale).round().astype(np.int16), "MONOCHROME2", 16)
        data.update(
            {
                "SOPClassUID": pydicom.uid.CTImageStorage,
                "Modality": "CT",
                "SeriesInstanceUID": "1.2.3",
                "ImagePositionPatient": place.round(6).tolist(),
                "ImageOrientationPatient": axes[:, :2].T.ravel().round(9).tolist(),
                "PixelSpacing": [3, 2],
                "SliceThickness": 99,
                "RescaleSlope": scale,
                "RescaleIntercept": 0,
            }
            | tags
        )
        data.save_as(Path(folder, str(data.SOPInstanceUID)[-12:]), enforce_file_format=True)


def along_z(*heights):
    return np.outer(heights, [0, 0, 1])


@settings(max_examples=15)
@given(
    st.tuples(*[st.floats(-3, 3)] * 3),
    st.sampled_from([0, 0.2]),
    st.lists(st.sampled_from([2, 2, 2, 3, 4]), min_size=3, max_size=7),
)
def test_every_voxel_lies_where_the_slices_say(turn, tilt, gaps):
    axes = Rotation.from_rotvec(turn).as_matrix()
    places = np.outer(np.cumsum([0, *gaps]), axes[:, 2] + tilt * axes[:, 1]) + np.array([9, -20, 5])
    with tempfile.TemporaryDirectory() as folder:
        write_slices(folder, places, axes)
        image = as_image(folder, "image")
    voxels = sitk.GetArrayViewFromImage(image)
    expected = (Grid.of(image).points_lps() @ SLOPE).reshape(voxels.shape)
    np.testing.assert_allclose(voxels[:, 3:-3], expected[:, 3:-3], atol=0.6)


def test_a_missing_slice_is_bridged_and_named_and_a_hole_is_refused(tmp_path):
    write_slices(tmp_path, along_z(0, 4, 8, 16, 20, 24))
    image = as_image(tmp_path, "image")
    assert (image.GetSpacing()[2], image.GetDepth()) == (4, 7)
    assert "1 missing slice" in reading_of(image)
    write_slices(tmp_path, along_z(60, 64))
    with pytest.raises(InputError, match="gap of 36 mm"):
        as_image(tmp_path, "image")


def test_copies_scouts_and_other_files_change_nothing_but_a_cut_slice_is_refused(tmp_path):
    write_slices(tmp_path, along_z(0, 4, 8))
    first, clean = next(tmp_path.iterdir()), sitk.Hash(as_image(tmp_path, "image"))
    shutil.copy(first, tmp_path / "copy")
    write_slices(tmp_path, along_z(0), np.eye(3)[:, ::-1], ImageType=["ORIGINAL", "LOCALIZER"])
    (tmp_path / "notes.txt").write_text("mine")
    assert sitk.Hash(as_image(tmp_path, "image")) == clean
    (tmp_path / "copy").unlink()
    whole = first.read_bytes()
    for length in (len(whole) - 50, 420):
        first.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"damaged|complete"):
            as_image(tmp_path, "image")


@pytest.mark.parametrize(
    "tags",
    [
        lambda n: {"TemporalPositionIdentifier": n + 1},
        lambda n: {"TriggerTime": 95 * n},
        lambda n: {"InstanceNumber": n + 1},
        lambda n: {"ImageComments": f"Gated, {5 * n}.0%"},
        lambda n: {
            "SeriesInstanceUID": f"1.{9 - n}",
            "SeriesNumber": 9 - n,
            "SeriesDescription": f"T={5 * n}%",
        },
    ],
)
def test_phases_come_in_their_own_order(tmp_path, tags):
    for phase in (2, 0, 1):
        write_slices(tmp_path, along_z(0, 4, 8), offset=100 * phase, **tags(phase))
    assert [image[0, 0, 0] for image in as_phases(tmp_path)[0]] == [0, 100, 200]
    with pytest.raises(InputError, match=r"3 DICOM series or phases.*#n1.*#n3"):
        as_image(tmp_path, "image")
    assert as_image(f"{tmp_path}#n2", "image")[0, 0, 0] == 100


@settings(max_examples=60)
@given(st.integers(132, 700), st.binary(min_size=1, max_size=4))
def test_a_spoiled_header_is_sorted_or_gives_our_own_error(at, junk):
    from adagradreg.files.dicom import find_stacks

    with tempfile.TemporaryDirectory() as folder:
        write_slices(folder, along_z(0, 4), SeriesNumber=3, ImageType=["ORIGINAL", "PRIMARY"])
        path = next(Path(folder).iterdir())
        data = path.read_bytes()
        path.write_bytes(data[:at] + junk + data[at + len(junk) :])
        with contextlib.suppress(InputError):
            assert all(str(stack) and stack.names() for stack in find_stacks(Path(folder), "It"))


@pytest.mark.real("formats")
def test_a_real_tilted_and_uneven_series_agrees_with_each_slices_own_coordinates(tmp_path):
    image = as_image(unpacked("dicom-tilted-uneven", tmp_path), "image")
    assert "tilt of 18.5 degrees" in reading_of(image)
    for path in sorted(tmp_path.glob("*.dcm"))[1:-1:4]:
        own = sitk.ReadImage(path)
        found = sitk.Resample(image, own, defaultPixelValue=-1000)
        values = [sitk.GetArrayFromImage(i).clip(-1000).ravel() for i in (own, found)]
        assert np.corrcoef(values)[0, 1] > 0.98


@pytest.mark.real("formats", "popi")
def test_real_phases_are_listed_chosen_and_spaced_by_their_positions(tmp_path):
    volumes, names = as_phases(unpacked("dicom-three-phases", tmp_path))
    assert (names, volumes[0].GetSpacing()) == (["0%", "30%", "50%"], (5, 5, 6))
    for choice in ("50%", "10235", "50.0%"):
        assert sitk.Hash(as_image((tmp_path, choice), "image")) == sitk.Hash(volumes[2])


def test_voxel_indices_on_a_resampled_series_are_refused_wherever_they_are_taken(tmp_path):
    (folder := tmp_path / "scan").mkdir()
    write_slices(folder, along_z(0, 2, 4, 6, 8, 12, 16, 20, 24))
    (path := tmp_path / "points.txt").write_text("index\n1\n3 3 6\n")
    result = adagradreg.register(folder, folder, stage="rigid", landmark_space="index0")
    result.save(tmp_path / "out")
    lists = {"fixed_landmarks": [[3, 3, 6]], "moving_landmarks": [[3, 3, 6]]}
    for attempt in [
        lambda: adagradreg.register(folder, folder, landmark_space="index0", **lists),
        lambda: adagradreg.read_landmarks(path, folder),
        lambda: adagradreg.sequence([folder, folder], reference_landmarks=path),
        lambda: result.judge(*lists.values()),
        lambda: adagradreg.load(tmp_path / "out").tre(path, path),
        lambda: adagradreg.load(tmp_path / "out").apply(path),
    ]:
        with pytest.raises(InputError, match="had to be resampled"):
            attempt()
