"""Multi-frame files, doses and the other storage classes, against the values that were put in."""

import tempfile
from pathlib import Path

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from scipy.spatial.transform import Rotation

import adagradreg
from adagradreg import InputError
from adagradreg.core.geometry import Grid
from adagradreg.files.dicom.phase import Phase
from adagradreg.files.images import as_image
from adagradreg.files.metadata import reading_of
from adagradreg.files.phases import as_phases
from format_samples import unpacked

SLOPE, AXIAL = np.array([3, -5, 7]), np.eye(3)
voxels = sitk.GetArrayFromImage


def item(**values):
    data = pydicom.Dataset()
    data.update(values)
    return data


def save(path, storage, stored, **tags):
    data = item(SOPClassUID=storage, SOPInstanceUID=uid.generate_uid(), SeriesInstanceUID="1.2.3")
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    bits = 8 * stored.itemsize
    data.update({"Rows": stored.shape[-2], "Columns": stored.shape[-1], "SamplesPerPixel": 1})
    data.update({"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1})
    data.PixelRepresentation, data.PixelData = int(stored.dtype.kind == "i"), stored.tobytes()
    data.PhotometricInterpretation = "MONOCHROME2"
    if stored.ndim == 3:
        data.NumberOfFrames = len(stored)
    data.update(tags)
    Path(path).parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def plane_at(place, axes=AXIAL):
    """Each value is linear in its own place, so any interpolation keeps it exact."""
    rows, columns = np.indices((12, 14, 1))[:2]
    return (place + 2 * columns * axes[:, 0] + 3 * rows * axes[:, 1]) @ SLOPE


def geometry(place, axes=AXIAL):
    return {
        "ImagePositionPatient": np.round(place, 6).tolist(),
        "ImageOrientationPatient": axes[:, :2].T.ravel().round(9).tolist(),
        "PixelSpacing": [3, 2],
    }


def enhanced(path, places, axes=AXIAL, offsets=None, groups=lambda n: {}):
    frames, planes = [], []
    for n, place in enumerate(np.array(places, float)):
        slope, intercept = (0.25, 0.5, 0.125)[n % 3], 10 * n
        values = plane_at(place, axes) + (0 if offsets is None else offsets[n])
        planes.append((values - intercept) / slope)
        frames.append(
            item(
                PlanePositionSequence=[item(ImagePositionPatient=place.round(6).tolist())],
                PixelValueTransformationSequence=[
                    item(RescaleSlope=slope, RescaleIntercept=intercept)
                ],
                **groups(n),
            )
        )
    turn = geometry(0, axes)["ImageOrientationPatient"]
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[3, 2])],
        PlaneOrientationSequence=[item(ImageOrientationPatient=turn)],
    )
    return save(
        path,
        uid.EnhancedPETImageStorage,
        np.round(planes).astype(np.int16),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )


def series(folder, heights=(0, 4, 8), storage=uid.CTImageStorage, offset=0, **tags):
    for n, place in enumerate(np.outer(heights, [0, 0, 1])):
        own = {key: value(n) if callable(value) else value for key, value in tags.items()}
        stored = (plane_at(place) + offset).round().astype(np.int16)
        save(Path(folder, uid.generate_uid()[-12:]), storage, stored, **geometry(place) | own)
    return folder


def dose(path, offsets_mm, first=0, kind="u4", start=(9, -20, 5), **tags):
    planes = [plane_at(np.add(start, [0, 0, z])) + 500 for z in offsets_mm]
    scaling = 1e-4 if kind == "u4" else 0.02
    tags = {"Modality": "RTDOSE", "DoseUnits": "GY", "DoseGridScaling": scaling} | tags
    tags["GridFrameOffsetVector"] = [first + z for z in offsets_mm]
    stored = np.round(np.array(planes) / scaling).astype(kind)
    return save(path, uid.RTDoseStorage, stored, **geometry(start) | tags)


def assert_in_place(image, offset=0, atol=0.3, rim=0):
    expected = (Grid.of(image).points_lps() @ SLOPE).reshape(voxels(image).shape) + offset
    inner = np.s_[:, rim : -rim or None]
    np.testing.assert_allclose(voxels(image)[inner], expected[inner], atol=atol)


@settings(max_examples=20)
@given(
    st.tuples(*[st.floats(-3, 3)] * 3),
    st.sampled_from([0, 0.2]),
    st.lists(st.sampled_from([2, 2, 2, 3, 4]), min_size=3, max_size=7),
    st.randoms(),
)
def test_every_frame_has_its_own_place_and_scale(turn, tilt, gaps, random):
    axes = Rotation.from_rotvec(turn).as_matrix()
    places = list(np.outer(np.cumsum([0, *gaps]), axes[:, 2] + tilt * axes[:, 1]) + SLOPE)
    random.shuffle(places)
    with tempfile.TemporaryDirectory() as folder:
        path = enhanced(Path(folder, "a.dcm"), places, axes)
        image = as_image(path, "image")
        assert sitk.Hash(as_image(folder, "image")) == sitk.Hash(image)
    assert_in_place(image, rim=3)


def test_rounded_positions_are_not_resampled(tmp_path):
    heights = np.round(0.625 * np.arange(1, 42), 1)
    image = as_image(enhanced(tmp_path / "a", np.outer(heights, [0, 0, 1])), "image")
    assert (image.GetDepth(), Grid.of(image).is_resampled) == (41, False)
    assert image.GetSpacing()[2] == pytest.approx(0.625, abs=1e-3)


@pytest.mark.parametrize(
    "groups",
    [
        lambda v: {"FrameContentSequence": [item(TemporalPositionIndex=v + 1)]},
        lambda v: {"FrameContentSequence": [item(DimensionIndexValues=[1, v + 1])]},
        lambda v: {"MREchoSequence": [item(EffectiveEchoTime=2.5 * (v + 1))]},
        lambda v: {
            "RespiratorySynchronizationSequence": [item(NominalPercentageOfRespiratoryPhase=50 * v)]
        },
    ],
)
def test_the_volumes_of_one_file_are_told_apart(tmp_path, groups):
    which, heights = [1, 0, 0, 1, 1, 0], [0, 0, 4, 4, 8, 8]
    places, offsets = np.outer(heights, [0, 0, 1]), 100 * np.array(which)
    path = enhanced(tmp_path / "a.dcm", places, AXIAL, offsets, lambda n: groups(which[n]))
    with pytest.raises(InputError, match=r"2 DICOM series or phases.*#n1.*#n2"):
        as_image(path, "image")
    for number, image in enumerate(as_phases(path)[0]):
        for found in (image, *(as_image((path, c), "image") for c in (number, f"n{number + 1}"))):
            assert_in_place(found, 100 * number)


@pytest.mark.parametrize("kind", ["u2", "u4"])
@pytest.mark.parametrize("first", [0, 5], ids=["relative", "absolute"])
@pytest.mark.parametrize("offsets_mm", [[0, 3, 6, 9], [0, -3, -6], [0, 10, 20, 21, 22, 32, 42]])
def test_a_dose_is_in_gray_and_in_place(tmp_path, offsets_mm, first, kind):
    image = as_image(dose(tmp_path / "RD.dcm", offsets_mm, first, kind), "dose")
    assert_in_place(image, 500, atol=0.02)
    assert image.GetSpacing()[2] == np.abs(np.diff(offsets_mm)).min()


def test_a_dose_keeps_its_unit_whoever_has_read_it(tmp_path, phantom):
    path = dose(tmp_path / "RD.dcm", [0, 3, 6, 9])
    still = adagradreg.register(phantom.fixed, phantom.fixed, stage="rigid")
    series(tmp_path, SeriesInstanceUID="1.2.4", Modality="CT")
    for source, kind in [(path, "auto"), (sitk.ReadImage(path), "auto"), (tmp_path, "dose")]:
        carried = still.apply(source, grid="input", kind=kind)
        assert carried.GetMetaData("DoseUnitName") == "GY"
        assert_in_place(carried, 500)
    with pytest.raises(InputError, match="misplaced"):
        still.apply(sitk.ReadImage(dose(path, [0, 3, 9, 12])))


def test_the_doses_of_two_beams_are_not_interleaved(tmp_path):
    dose(tmp_path / "1.dcm", [0, 4, 8])
    dose(tmp_path / "2.dcm", [0, 4, 8], start=(9, -20, 7))
    with pytest.raises(InputError, match="2 DICOM series"):
        as_image(tmp_path, "dose")


@pytest.mark.parametrize(
    "storage",
    [
        uid.SecondaryCaptureImageStorage,
        uid.XRayAngiographicImageStorage,
        uid.DigitalXRayImageStorageForPresentation,
        uid.RTImageStorage,
        uid.UltrasoundImageStorage,
        uid.MRImageStorage,
    ],
)
def test_every_storage_class_keeps_its_spacing_and_scale(tmp_path, storage):
    image = as_image(
        series(tmp_path, storage=storage, RescaleSlope=1, RescaleIntercept=-9), "image"
    )
    assert image.GetSpacing() == (2, 3, 4)
    assert_in_place(image, -9)


@pytest.mark.parametrize("tag", ["ImagerPixelSpacing", "ImagePlanePixelSpacing"])
def test_a_radiograph_has_its_detectors_spacing(tmp_path, tag):
    path = save(tmp_path / "a", uid.RTImageStorage, np.ones((9, 9), "u2"), **{tag: [0.3, 0.2]})
    assert as_image(path, "image").GetSpacing()[:2] == (0.2, 0.3)


def test_spect_runs_along_its_signed_spacing(tmp_path):
    stored = np.array([plane_at(np.array([0, 0, -4 * k])) for k in range(4)], np.int16)
    place = geometry([0, 0, 0])
    tags = {"PixelSpacing": place.pop("PixelSpacing"), "SpacingBetweenSlices": -4}
    tags |= {"DetectorInformationSequence": [item(**place)], "SliceVector": [1, 2, 3, 4]}
    assert_in_place(
        as_image(save(tmp_path / "a", uid.NuclearMedicineImageStorage, stored, **tags), "image")
    )


def test_whole_numbers_that_outgrow_their_type_are_kept(tmp_path):
    for k, top in enumerate([100, 65535]):
        stored, tags = np.full((9, 9), top, "u2"), {"RescaleSlope": 2, "RescaleIntercept": -1024}
        save(tmp_path / str(k), uid.CTImageStorage, stored, **geometry([0, 0, k]) | tags)
    assert voxels(as_image(tmp_path, "image"))[:, 0, 0].tolist() == [-824, 130046]


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000", "RLE"])
def test_compressed_frames_keep_their_own_scales(tmp_path, compressor):
    plain = enhanced(tmp_path / "plain.dcm", np.outer([0, 4, 8], [0, 0, 1]))
    data = pydicom.dcmread(plain)
    if compressor == "RLE":
        data.compress(uid.RLELossless)
    else:
        sitk.WriteImage(
            sitk.GetImageFromArray(data.pixel_array.view("u2")),
            tmp_path / "b.dcm",
            True,
            compressor=compressor,
        )
        packed = pydicom.dcmread(tmp_path / "b.dcm")
        data["PixelData"], data.file_meta = packed["PixelData"], packed.file_meta
        data.file_meta.MediaStorageSOPClassUID = data.SOPClassUID
    assert data.file_meta.TransferSyntaxUID.is_compressed
    data.save_as(path := tmp_path / "packed.dcm")
    assert sitk.Hash(as_image(path, "image")) == sitk.Hash(as_image(plain, "image"))
    for whole in (plain, path):
        whole.write_bytes(whole.read_bytes()[:-60])
        with pytest.raises(InputError, match="damaged"):
            as_image(whole, "image")


def test_rounding_and_what_is_exported_beside_a_scan_change_nothing(tmp_path):
    clean = as_image(series(tmp_path / "clean"), "image")
    folder = series(
        tmp_path / "export",
        PixelSpacing=lambda n: [3 + 1e-5 * (n % 2), 2],
        ImageOrientationPatient=lambda n: [1, 0, 0, 0, 1, 1e-5 * (n % 2)],
    )
    dose(folder / "RD.dcm", [0, 3, 6], SeriesInstanceUID="1.9")
    save(folder / "shot", uid.SecondaryCaptureImageStorage, np.ones((12, 14), "u1"))
    series(folder, [4], uid.SecondaryCaptureImageStorage, SeriesInstanceUID="1.8")
    series(folder, [4], uid.SecondaryCaptureImageStorage, offset=50)
    image = as_image(folder, "image")
    assert (sitk.Hash(image), Grid.of(image)) == (sitk.Hash(clean), Grid.of(clean))
    assert_in_place(as_image((folder, "RTDOSE"), "dose"), 500)


def test_labels_in_an_uneven_series_are_not_blended(tmp_path):
    for n, height in enumerate([0, 2, 4, 8, 12]):
        stored = np.full((9, 9), 10 * (n % 2), "u2")
        save(tmp_path / str(n), uid.CTImageStorage, stored, **geometry([0, 0.3 * height, height]))
    assert set(voxels(as_image(tmp_path, "labels")).flat) == {0, 10}


@pytest.mark.parametrize(
    ("frames", "tags", "message"),
    [
        ((), {"ImageType": ["ORIGINAL", "MOSAIC"]}, "mosaic.*dcm2niix"),
        ((), {"Modality": "SEG"}, "DICOM SEG"),
        ((5,), {"FrameTime": 40}, "frames without positions"),
        ((5,), {"NumberOfFrames": 10**9, "SpacingBetweenSlices": 1}, "over the limit"),
    ],
)
def test_what_is_no_volume_is_refused_by_name(tmp_path, frames, tags, message):
    for name in "ab"[: 2 - len(frames)]:
        stored, own = np.ones((*frames, 9, 9), "u2"), {"InstanceNumber": ord(name)}
        place = [0, 0, ord(name) * ("Modality" in tags)]
        save(tmp_path / name, uid.MRImageStorage, stored, **geometry(place) | tags | own)
    with pytest.raises(InputError, match=message):
        as_image(tmp_path, "image")


@pytest.mark.parametrize(
    ("text", "phase"),
    [
        ("Resp 3.0 B31f 25% In", "25% In"),
        ("Thorax_4D_25%EX", "25% Ex"),
        ("Ex 75%", "75% Ex"),
        ("T=50%,PR=45% -> 55%,AR(cm)=1.2", "50%"),
        ("4DCT ASIR 30% Gated, 62,5%", "62.5%"),
        ("Phase 10 - 90%", "90%"),
        ("Thorax 2.0 - 50% Index", "50%"),
        ("Thorax 30% - 70%", None),
        ("Thorax 0-90%", None),
    ],
)
def test_a_description_names_its_phase(text, phase):
    found = Phase.written_in(text)
    assert (found and str(found)) == phase


def test_phases_come_in_breathing_order_without_the_projections(tmp_path):
    names = ["0% In", "25% In", "100% In", "75% Ex", "25% Ex"]
    for n, name in enumerate([*names, "MIP 30% - 70%", "Average 50%"]):
        tags = {"SeriesInstanceUID": f"1.{n + 1}", "SeriesNumber": 20 - n}
        series(tmp_path, offset=100 * n, SeriesDescription=f"Resp {name}", **tags)
    volumes, found = as_phases(tmp_path)
    assert (found, [v[0, 0, 0] for v in volumes]) == (names, [0, 100, 200, 300, 400])
    assert as_image(f"{tmp_path}#25%ex", "image")[0, 0, 0] == 400
    with pytest.raises(InputError, match="2 DICOM series"):
        as_image(f"{tmp_path}#25%", "image")


def assert_same_voxels(image, values, index_to_lps):
    """Each of the other reader's voxels has its twin at the same place."""
    index = np.indices(values.shape).reshape(3, -1).T
    own = Grid.of(image).array_indices(index @ index_to_lps[:3, :3].T + index_to_lps[:3, 3])
    np.testing.assert_allclose(own, own.round(), atol=0.01)
    assert values.size == image.GetNumberOfPixels()
    found = voxels(image)[tuple(own.round().astype(int).T)]
    np.testing.assert_allclose(found, values.ravel(), rtol=1e-5, atol=1e-3)


@pytest.mark.real("formats")
def test_real_enhanced_mr_agrees_with_dcm2niix_and_highdicom(tmp_path):
    unpacked("dicom-multi-frame", tmp_path)
    to_lps, siemens = np.diag([-1, -1, 1, 1]), nibabel.load(tmp_path / "siemens/volumes.nii")
    volumes = as_phases(tmp_path / "siemens")[0]
    assert len(volumes) == 4
    for n, image in enumerate(volumes):
        assert_same_voxels(image, siemens.get_fdata()[..., n], to_lps @ siemens.affine)
        other = highdicom.imread(tmp_path / f"siemens/{n + 1}.dcm").get_volume()
        assert_same_voxels(image, other.array, other.affine)
    philips = pydicom.dcmread(tmp_path / "philips/two-volumes.dcm")
    for n, image in enumerate(as_phases(philips.filename)[0], 1):
        other = nibabel.load(tmp_path / f"philips/volume-{n}.nii")
        # dcm2niix scales by a private tag, so its stored numbers get DICOM's own scale here.
        scale = philips.PerFrameFunctionalGroupsSequence[
            32 * (n - 1)
        ].PixelValueTransformationSequence[0]
        values = other.dataobj.get_unscaled() * float(scale.RescaleSlope) + float(
            scale.RescaleIntercept
        )
        assert_same_voxels(image, values, to_lps @ other.affine)


@pytest.mark.real("formats")
@pytest.mark.parametrize(("folder", "pattern"), [("lung", "*IMG*"), ("seg", "0*")])
def test_a_real_export_gives_its_scan_as_highdicom_does(tmp_path, folder, pattern):
    export = unpacked("dicom-rt", tmp_path) / folder
    other = highdicom.get_volume_from_series([pydicom.dcmread(p) for p in export.glob(pattern)])
    image = as_image(export, "image")
    assert_same_voxels(image, other.array, other.affine)
    assert "resampled" not in reading_of(image)
    with pytest.raises(InputError, match="structure set"):
        as_image(tmp_path / "lung/DCM_RS_00060.dcm", "image")
