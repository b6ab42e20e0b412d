"""Each supported format against another library's files, and the others' refusals."""

import gzip
import tempfile
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

import adagradreg
from adagradreg import InputError
from adagradreg.core.geometry import Grid, affine
from adagradreg.files.images import as_image, write_image
from adagradreg.files.metadata import reading_of
from adagradreg.files.source_files import files_read

VALUES = np.random.default_rng(0).integers(250, size=(9, 10, 11)).astype(np.int16)
"""Indexed i, j, k."""
PLACE = affine(Rotation.from_rotvec([0.3, -0.2, 0.9]).as_matrix() * [2, 3, 4], [10, -20, 30])
FLIP = np.diag([-1, -1, 1, 1])
voxels = sitk.GetArrayFromImage


def assert_is(image, values, index_to_lps, atol=1e-3):
    np.testing.assert_allclose(voxels(image).T, values, rtol=1e-6)
    own = Grid.of(image).array_index_to_lps[:, [2, 1, 0, 3]]
    np.testing.assert_allclose(own, index_to_lps, atol=atol)


def nifti(path, sform=PLACE, qform=PLACE, codes=(1, 1), values=VALUES, kind=None, **fields):
    kind = kind or (nibabel.Nifti1Image if ".nii" in Path(path).name else nibabel.Nifti1Pair)
    image = kind(values, None)
    image.header.set_qform(qform, codes[0])
    image.header.set_sform(sform, codes[1])
    nibabel.save(image, path)
    if fields:
        # Saving would mend them.
        header = Path(str(path).replace(".img", ".hdr"))
        raw = header.read_bytes()
        block = kind.header_class(raw[: kind.header_class.sizeof_hdr], check=False)
        for name, value in fields.items():
            block[name] = value
        header.write_bytes(block.binaryblock + raw[len(block.binaryblock) :])
    return path


@given(
    st.tuples(*[st.floats(-3.2, 3.2)] * 3),
    st.tuples(*[st.sampled_from([-2.5, 0.7, 3])] * 3),
    st.sampled_from([(1, 1), (0, 2), (1, 0), (1, 4)]),
    st.sampled_from(["a.nii", "a.nii.gz", "a.hdr", "a.img", "a.img.gz"]),
    st.sampled_from(["u1", "<i2", ">i2", ">f4", "f8"]),
)
def test_nifti_agrees_with_nibabel_and_simpleitk(turn, sizes, codes, name, kind):
    place = affine(Rotation.from_rotvec(turn).as_matrix() * sizes, [10, -20, 30])
    with tempfile.TemporaryDirectory() as folder:
        path = nifti(Path(folder, name), place, place, codes, VALUES.astype(kind))
        image, other = as_image(path, "image"), nibabel.load(path)
        assert_is(image, other.get_fdata(), FLIP @ other.affine)
        itks = sitk.ReadImage(path)
    np.testing.assert_allclose(*(Grid.of(i).corners_lps() for i in (image, itks)), atol=0.05)
    assert (image.GetPixelID(), reading_of(image)) == (itks.GetPixelID(), "")


@pytest.mark.parametrize("name", ["a.nii", "a.hdr"])
class TestNifti:
    @pytest.mark.parametrize("codes", [(0, 2), (1, 1), (1, 2)])
    @pytest.mark.parametrize("sizes", [(1, 1, 1), (-2, 3, 4), (2, 3, 0), (2.01, 3, 4)])
    def test_a_stale_or_negative_pixdim_moves_nothing(self, tmp_path, name, codes, sizes):
        path = nifti(tmp_path / name, codes=codes, pixdim=[1, *sizes, 1, 1, 1, 1])
        assert_is(as_image(path, "image"), VALUES, FLIP @ PLACE)

    @pytest.mark.parametrize(("codes", "used"), [((1, 1), "sform"), ((1, 2), "qform")])
    def test_of_two_forms_it_takes_slicers_and_says_which(self, tmp_path, name, codes, used):
        forms = {"sform": affine(np.eye(3), [6, -5, 8]) @ PLACE, "qform": PLACE}
        image = as_image(path := nifti(tmp_path / name, codes=codes, **forms), "image")
        assert_is(image, VALUES, FLIP @ forms[used])
        np.testing.assert_allclose(image.GetOrigin(), sitk.ReadImage(path).GetOrigin(), atol=1e-3)
        assert f"the {used} was used" in reading_of(image)

    def test_axes_a_hair_off_square_stay_so_and_shear_is_refused(self, tmp_path, name):
        hair, shear = (PLACE @ affine([[1, 0, 0], [0, 1, s], [0, 0, 1]], 0) for s in (3e-3, 0.3))
        assert_is(
            as_image(nifti(tmp_path / name, hair, codes=(0, 2)), "image"), VALUES, FLIP @ hair, 1e-5
        )
        with pytest.raises(InputError, match="sheared"):
            as_image(nifti(tmp_path / name, shear, codes=(1, 2)), "image")

    def test_nan_scaling_and_units_count(self, tmp_path, name):
        holed = np.where(VALUES > 200, np.nan, VALUES).astype("f4")
        path = nifti(tmp_path / name, values=holed, scl_slope=0.5, scl_inter=-7, xyzt_units=1)
        assert_is(
            as_image(path, "image"), holed / 2 - 7, np.diag([-1e3, -1e3, 1e3, 1]) @ PLACE, 0.01
        )


def test_nifti_2_colour_and_mixed_letter_case(tmp_path):
    nifti(tmp_path / "a.nii", kind=nibabel.Nifti2Image).rename(tmp_path / "a.Nii")
    assert_is(as_image(tmp_path / "a.Nii", "image"), VALUES, FLIP @ PLACE)
    picture = sitk.GetImageFromArray(VALUES[..., :3].astype("u1"), isVector=True)
    picture.SetSpacing((0.5, 2))
    sitk.WriteImage(picture, tmp_path / "b.nii")
    image = as_image(tmp_path / "b.nii", "image")
    assert (image.GetSpacing()[:2], voxels(image)[0].tolist()) == (
        (0.5, 2),
        voxels(picture).tolist(),
    )


def test_a_packed_nifti_with_a_wrong_checksum_is_refused(tmp_path):
    packed = bytearray(gzip.compress(nifti(tmp_path / "a.nii").read_bytes(), 0))
    packed[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        as_image(tmp_path / "a.nii.gz", "image")


def test_nifti_is_not_written_where_it_would_move_the_voxels(tmp_path):
    image = sitk.Image(200, 200, 9, sitk.sitkUInt8)
    image.SetDirection((1, 0.005, 0, 0, 1, 0, 0, 0, 1))
    with pytest.raises(InputError, match="off square"):
        write_image(image, tmp_path / "a.nii")


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize(("unit", "mm"), [("mm", 1), ("cm", 10), ("um", 1e-3)])
@pytest.mark.parametrize(
    ("space", "signs"),
    [("left-posterior-superior", [1, 1]), ("right-anterior-superior", [-1, -1]), ("LAS", [1, -1])],
)
def test_nrrd_agrees_with_pynrrd(tmp_path, name, unit, mm, space, signs):
    header = {"space": space, "space directions": PLACE[:3, :3].T, "space origin": PLACE[:3, 3]}
    nrrd.write(str(tmp_path / name), VALUES, header | {"space units": [unit] * 3})
    to_lps = np.diag([*np.multiply([*signs, 1], mm), 1])
    assert_is(as_image(tmp_path / name, "image"), VALUES, to_lps @ PLACE)
    assert set(files_read(tmp_path / name)) == set(tmp_path.iterdir())


@pytest.mark.parametrize("data", ["other.bin", "LIST", "s%02d.raw 0 10 1"])
def test_metaimage_by_its_specification(tmp_path, data):
    names = [f"s{k:02}.raw" for k in range(11)]
    parts = {data: VALUES.T} if data == "other.bin" else dict(zip(names, VALUES.T, strict=True))
    for name, part in parts.items():
        part.astype(">i2").tofile(tmp_path / name)
    axes = " ".join(map(str, (PLACE[:3, :3] / [2, 3, 4]).T.ravel()))
    (tmp_path / "a.mhd").write_text(
        f"NDims = 3\nDimSize = 9 10 11\nElementSpacing = 2 3 4\nOffset = 10 -20 30\n"
        f"TransformMatrix = {axes}\nElementByteOrderMSB = True\nElementType = MET_SHORT\n"
        f"ElementDataFile = {data}\n" + "\n".join([*names, ""]) * (data == "LIST")
    )
    assert_is(as_image(tmp_path / "a.mhd", "image"), VALUES, PLACE)
    assert set(files_read(tmp_path / "a.mhd")) == set(tmp_path.iterdir())
    (tmp_path / name).write_bytes(b"cut")
    with pytest.raises(InputError, match="complete"):
        as_image(tmp_path / "a.mhd", "image")


@pytest.mark.parametrize("ending", [".png", ".bmp", ".tif", ".jpg"])
@pytest.mark.parametrize("values", [VALUES[..., 0], VALUES[..., :3]], ids=["grey", "colour"])
def test_pictures_agree_with_pillow(tmp_path, ending, values):
    Image.fromarray(values.astype("u1")).save(path := tmp_path / f"a{ending}", subsampling=0)
    with Image.open(path) as other:
        found, expected = voxels(as_image(path, "image"))[0], np.array(other)
    # ITK gives a grey BMP its palette's three equal colours.
    found = found[..., 0] if found.ndim > expected.ndim else found
    np.testing.assert_allclose(found.astype(int), expected, atol=2 * (ending == ".jpg"))


def imagej(path, values=VALUES.T, **fields):
    fields = {"axes": "ZYX"[-values.ndim :], "unit": "micron", "spacing": 4} | fields
    tifffile.imwrite(
        path, values.astype("u2"), imagej=True, resolution=(0.5, 0.25), metadata=fields
    )
    return path


def test_tiff_has_imagejs_or_omes_voxel_size(tmp_path):
    place = np.diag([0.002, 0.004, 0.004, 1])
    assert_is(as_image(imagej(tmp_path / "a.tif"), "image"), VALUES, place, 1e-9)
    assert as_image(imagej(tmp_path / "a.tif", VALUES[0]), "image").GetSpacing()[:2] == (
        0.002,
        0.004,
    )
    sizes = {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 4, "PhysicalSizeZ": 4}
    tifffile.imwrite(tmp_path / "a.ome.tif", VALUES.T, metadata=sizes)
    assert_is(as_image(tmp_path / "a.ome.tif", "image"), VALUES, place, 1e-9)


def test_a_tiff_stack_that_is_no_calibrated_volume_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VALUES.T)
    with pytest.raises(InputError, match="no slice spacing"):
        as_image(tmp_path / "a.tif", "image")
    with pytest.raises(InputError, match="channels or time points"):
        as_image(imagej(tmp_path / "a.tif", axes="TYX"), "image")


@pytest.mark.parametrize("share", [0.1, 0.6, 0.97])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "a.nii",
        "a.nii.gz",
        "a.hdr",
        "a.img.gz",
        "a.nrrd",
        "a.nhdr",
        "a.mha",
        "a.mhd",
        "stack.tif",
        "b.tif",
        "b.png",
        "b.jpg",
        "b.bmp",
    ],
)
def test_a_file_that_was_cut_short_is_refused(tmp_path, name, packed, share):
    values = np.tile(VALUES, (3, 9, 9)).astype("u1")
    if name == "stack.tif":
        imagej(tmp_path / name, values)
    else:
        image = sitk.GetImageFromArray(values[0] if name[0] == "b" else values)
        sitk.WriteImage(image, tmp_path / name, packed)
    as_image(tmp_path / name, "image")
    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: int(share * largest.stat().st_size)])
    with pytest.raises(InputError, match="complete"):
        as_image(tmp_path / name, "image")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.mnc", "MINC.*mnc2nii"),
        ("a.vtk", "VTK.*Slicer"),
        ("a.gipl", "GIPL"),
        ("a.mrc", "MRC"),
        ("a.h5", "HDF5"),
        ("a.mgz", "MGH.*mri_convert"),
        ("a.hdr", "Analyze.*left from right"),
        ("a.xyz", "none of DICOM, NIfTI"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, name, message):
    if name in ("a.mgz", "a.hdr"):
        kind = nibabel.MGHImage if name == "a.mgz" else nibabel.AnalyzeImage
        kind(VALUES, PLACE).to_filename(tmp_path / name)
    elif name == "a.xyz":
        VALUES.tofile(tmp_path / name)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(VALUES), tmp_path / name)
    with pytest.raises(InputError, match=message):
        as_image(tmp_path / name, "image")


def in_unit(image, factor):
    image = sitk.Image(image)
    image.SetSpacing(np.multiply(image.GetSpacing(), factor).tolist())
    image.SetOrigin(np.multiply(image.GetOrigin(), factor).tolist())
    return image


@pytest.mark.parametrize("factor", [1e-3, 0.1, 10, 1e3])
def test_scans_in_different_units_are_refused_unless_a_transform_places_them(
    phantom, result, factor
):
    moving, scale = in_unit(phantom.moving, factor), sitk.ScaleTransform(3, [factor] * 3)
    with pytest.raises(InputError, match="units differ"):
        adagradreg.register(phantom.fixed, moving)
    placed = adagradreg.register(phantom.fixed, moving, initial=scale, moving_mask=moving > -2000)
    errors = placed.tre(phantom.fixed_lps, phantom.moving_lps * factor).after
    assert errors.mean / factor < result.tre().after.mean + 0.15
    verdict = adagradreg.check(phantom.fixed, moving, placed.transform)
    assert verdict.status == placed.verdict.status != "fail"


def test_an_initial_transform_that_leaves_the_units_apart_places_nothing(phantom):
    with pytest.raises(InputError, match="units differ"):
        adagradreg.register(phantom.fixed, in_unit(phantom.moving, 1e-3), initial=sitk.Transform())


def test_a_small_crop_or_coarse_voxels_alone_are_no_other_unit(phantom):
    crop = phantom.fixed[30:38, 30:38, 30:38]
    for fixed, moving in [(crop, phantom.fixed), (phantom.fixed[::7, ::7, ::7], phantom.fixed)]:
        assert adagradreg.register(fixed, moving, stage="rigid").warped.GetSize() == fixed.GetSize()


def test_imagejs_points_on_a_calibrated_picture_are_not_taken_for_pixels(tmp_path):
    (points := tmp_path / "a.csv").write_text(" ,X,Y\n1,4,6")
    picture = imagej(tmp_path / "a.tif", VALUES[0])
    with pytest.raises(InputError, match="calibrated lengths"):
        adagradreg.read_landmarks(points, picture)
    found = adagradreg.read_landmarks(points, picture, "index0").points_lps
    np.testing.assert_allclose(found, [[0.008, 0.024, 0]])


def test_a_nrrd_whose_space_itk_would_not_convert_is_refused(tmp_path):
    header = {"space": "right-anterior-superior-time", "space directions": np.eye(4)}
    nrrd.write(str(tmp_path / "a.nrrd"), np.stack([VALUES] * 2, 3), header)
    with pytest.raises(InputError, match="half round"):
        as_image(f"{tmp_path}/a.nrrd#0", "image")


def test_the_form_that_placed_a_mask_is_reported_too(tmp_path, phantom):
    mask = nifti(tmp_path / "a.nii", sform=PLACE @ np.diag([5, 5, 5, 1]), values=VALUES // 10)
    result = adagradreg.register(phantom.fixed, phantom.moving, stage="rigid", focus=mask)
    assert "the sform was used" in result.record.readings["focus"]
