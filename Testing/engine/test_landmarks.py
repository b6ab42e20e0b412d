import contextlib
import csv
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from adagradreg import InputError, read_landmarks
from adagradreg.core.landmarks import Landmarks, pair
from adagradreg.core.text import read_text
from adagradreg.files.markups_json import parse_box, parse_markups
from adagradreg.files.point_table import parse_table
from cases import DATA

LPS = [[1.5, -2.25, 3], [40, 50.5, -60]]
FCSV = (
    "# Markups fiducial file version = 5.6\n# CoordinateSystem = {}\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    '1,{},3,0,0,0,1,1,1,0,"apex, left",,,2,0\n2,{},-60,0,0,0,1,1,1,0,base,,,2,0\n'
)


def read(tmp_path, text, name="points.txt", encoding="utf-8", **options):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_landmarks(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 3\n40 50.5 -60",
        " 1.5\t -2.25\t 3\t\r\n\r\n4e1\t50.5\t-60\r\n\r\n",
        "1.5, -2.25, 3\n,,\n40, 50.5, -60\n",
        "1,5;-2,25;3\n40;50,5;-60\n",
        "1,5 -2,25 3\n40 50,5 -60\n",
        '"1,5","-2,25",3\n40,"50,5",-60\n',
        "Landmarks of case 12, visit 3\n\nx y z\n1.5 -2.25 3\n40 50.5 -60\n",
        "Case 12;;\nZ (mm);Y (mm);X (mm)\n3;-2,25;1,5\n-60;50,5;40\n",
        "x (mm) y (mm) z (mm)\n1.5 -2.25 3\n40 50.5 -60\n",
        "#X Y Z\n1.5\t-2.25\t3\n# checked\n40\t50.5\t-60\n",
        "label,R,A,S\na,-1.5,2.25,3\nb,-40,-50.5,-60\n",
        "# RAS\n-1.5 2.25 3\n-40 -50.5 -60\n",
        "a 1.5 -2.25 3\nb 40 50.5 -60\n",
        'x,y,z,note\n1.5,-2.25,3,"seen in\n1,2,3"\n40,50.5,-60,\n',
        "x,y,z,a,b\n1.5,-2.25,3,\r,2\n40,50.5,-60,\r,2\n",
        "point\n2\n1.5 -2.25 3\n40 50.5 -60\n",
    ],
)
def test_rows_as_people_write_them(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text).points_lps, LPS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(tmp_path, encoding):
    text = "name,x,y,z\nLäsion,1.5,-2.25,3\n肺尖,40,50.5,-60\n"
    assert read(tmp_path, text, encoding=encoding).names == ("Läsion", "肺尖")


@pytest.mark.parametrize("space", ["RAS", "0", "LPS", "1"])
def test_fcsv_coordinate_systems(tmp_path, space):
    rows = ("-1.5,2.25", "-40,-50.5") if space in ("RAS", "0") else ("1.5,-2.25", "40,50.5")
    landmarks = read(tmp_path, FCSV.format(space, *rows), "POINTS.FCSV")
    np.testing.assert_array_equal(landmarks.points_lps, LPS)
    assert landmarks.names == ("apex, left", "base")


def test_unplaced_fcsv_points_are_not_taken_for_positions(tmp_path):
    text = FCSV.format("LPS", "1.5,-2.25", "0,0").replace("base,,,2", "base,,,0")
    assert np.isnan(read(tmp_path, text, "a.fcsv").points_lps).all(axis=1).tolist() == [False, True]


def test_markups_space_units_and_unplaced_points(tmp_path):
    points = [
        {"label": "a", "position": [-1500, 2250, 3000]},
        {"label": "b", "position": [0, 0, 0], "positionStatus": "undefined"},
    ]
    markup = {
        "coordinateSystem": "RAS",
        "coordinateUnits": ["um", "UCUM", ""],
        "controlPoints": points,
    }
    landmarks = read(tmp_path, json.dumps({"markups": [markup]}), "a.mrk.json")
    np.testing.assert_allclose(landmarks.points_lps, [LPS[0], [np.nan] * 3])


@pytest.mark.real("formats")
@pytest.mark.parametrize("name", ["ACPC", "midsag", "USNM174715"])
def test_slicers_two_formats_give_the_same_points(name):
    old, new = (
        read_landmarks(DATA / "formats/slicer" / f"{name}.{e}") for e in ("fcsv", "mrk.json")
    )
    np.testing.assert_allclose(old.points_lps, new.points_lps, atol=1e-3)
    assert all(old.names)
    assert old.names == new.names or not any(new.names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("1 2 3\n4 5\n", "2 values in line 2"),
        ("1 2 3 4\n", "4 values in line 1"),
        ("1 2 x\n4 5 6\n", "'x' for a coordinate in line 1"),
        ("1 2 3\n4 nan 6\n", "'nan' for a coordinate in line 2"),
        ("index\n1\n4 5 6\n", "not in millimetres"),
        ("x (cm),y (cm),z (cm)\n4,5,6\n", "not in millimetres"),
        ("i,j,k\n4,5,6\n", "not in millimetres"),
        ("x,y,z,x,y,z\n1,2,3,4,5,6\n", "twice"),
        ("a,1,2,3\nTotal,1,2,3\n", "summary"),
        ("point\n3\n1 2 3\n", "announces 3 points"),
        ("1 2 1e999\n", "kilometres"),
        ("n/a,2,3\n4,5,6\n", "'n/a' for a coordinate in line 1"),
        ("1,2,3\n#DIV/0!,5,6\n", "'#DIV/0!' for a coordinate in line 2"),
    ],
)
def test_doubtful_rows_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"points.txt.*{message}"):
        read(tmp_path, text)


@settings(max_examples=300)
@given(st.text('xyzras0123456789.,;e-#"= \t\n\x00{}[]:', max_size=60), st.booleans())
def test_parsers_give_points_or_our_own_error(text, is_fcsv):
    for parse in (lambda: parse_table(text, is_fcsv), lambda: parse_markups(text)):
        with contextlib.suppress(InputError):
            landmarks = parse().placed(None, "auto")
            assert landmarks.points_lps.shape == (len(landmarks.names), 3)


IMAGE = sitk.Image(40, 50, 60, sitk.sitkUInt8)
IMAGE.SetOrigin((100, -300, 50))
IMAGE.SetSpacing((0.5, 2, 3))
IMAGE.SetDirection((0, 1, 0, -1, 0, 0, 0, 0, 1))
INDICES = np.array([[1, 2, 3], [39, 49, 59]])
PLACES = np.array([IMAGE.TransformIndexToPhysicalPoint(index) for index in INDICES.tolist()])


def rows(values, separator=" "):
    return "\n".join(separator.join(map(repr, row)) for row in values.tolist())


@pytest.mark.parametrize(
    ("text", "space"),
    [
        (f"index \n2\n{rows(INDICES)}", "auto"),
        (f"point\n2\n{rows(PLACES)}", "index1"),
        (rows(INDICES, ","), "index0"),
        (rows(INDICES + 1, "\t"), "index1"),
        (f"I;J;K\n{rows(INDICES + 1, ';')}", "index1"),
        (rows(PLACES * [-1, -1, 1]), "ras"),
        (" ,Area,X,Y,Slice\n1,0,1,2,4\n2,0,39,49,60", "auto"),
        (
            "# vtk DataFile Version 3.0\nx\nASCII\nDATASET POLYDATA\n"
            f"POINTS 2 float\n{rows(PLACES)}\n",
            "ras",
        ),
    ],
)
def test_each_form_gives_the_same_places(tmp_path, text, space):
    name = "points.VTK" if "POLYDATA" in text else "points.txt"
    found = read(tmp_path, text, name, image=IMAGE, landmark_space=space)
    np.testing.assert_allclose(found.points_lps, PLACES)


@pytest.mark.parametrize(
    ("values", "message"),
    [(INDICES, "index0"), (PLACES * [-1, -1, 1], r"to ras \(RAS"), (PLACES + 900, "belongs")],
)
def test_bare_points_outside_the_image_name_the_reading_that_fits(tmp_path, values, message):
    with pytest.raises(InputError, match=f"2 of 2 points outside.*{message}"):
        read(tmp_path, rows(values), image=IMAGE)


@pytest.mark.real("formats")
@pytest.mark.parametrize(
    ("name", "space", "count", "first"),
    [
        ("elastix/3DCT_lung_baseline_landmarks.txt", "auto", 100, (-36.351, -36.974, -1204.5)),
        ("elastix/copd1_iBH_index_header.txt", "auto", 300, (188, 260, 4)),
        ("dirlab-copd/copd1_300_iBH_xyz_r1.txt", "index1", 300, (187, 259, 3)),
        ("learn2reg/LungCT_0001_0000.csv", "index0", None, (56, 66, 95)),
        ("popi-pts/00-Landmarks.pts", "lps", None, (295, 178.75, 194)),
        ("vtk-points/exhMasterLMliver.vtk", "auto", 32, (75.7609, 159.069, 84)),
    ],
)
def test_other_tools_files(name, space, count, first):
    found = read_landmarks(DATA / "formats" / name, sitk.Image(2, 2, 2, sitk.sitkUInt8), space)
    np.testing.assert_allclose(found.points_lps[0], first, atol=1e-4)
    assert count in (None, len(found.names))


@given(
    st.lists(st.tuples(*[st.integers(-99999, 99999)] * 3), min_size=1, max_size=5),
    st.permutations(["label", "r", "a", "s", "note"]),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.sampled_from(["", "Case 7\r\n\r\n"]),
)
def test_any_spreadsheet_gives_its_points(hundredths, columns, separator, is_german, title):
    text, values = io.StringIO(), np.array(hundredths) / 100
    writer = csv.DictWriter(text, columns, delimiter=separator)
    writer.writerow({name: name.upper() for name in columns})
    for point in values.tolist():
        numbers = (str(value).replace(".", "," if is_german else ".") for value in point)
        writer.writerow(
            dict(zip("ras", numbers, strict=True)) | {"label": 'a, "b"; c', "note": "x"}
        )
    found = parse_table(title + text.getvalue(), False).placed(None, "auto")
    np.testing.assert_array_equal(found.points_lps, values * [-1, -1, 1])
    assert set(found.names) == {'a, "b"; c'}


_WORDS = [
    "markups",
    "controlPoints",
    "position",
    "coordinateSystem",
    "coordinateUnits",
    "RAS",
    "ROI",
]
_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(_WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_WORDS), inner),
    max_leaves=6,
)


@settings(max_examples=200)
@given(
    st.fixed_dictionaries({}, optional=dict.fromkeys([*_WORDS[3:5], "center", "size"], _JSON)),
    _JSON,
)
def test_markups_of_any_layout_give_points_or_our_own_error(fields, position):
    markup = {
        "type": "ROI",
        "orientation": np.eye(3).tolist(),
        "controlPoints": [{"position": position}],
    }
    for parse in (parse_markups, parse_box):
        with contextlib.suppress(InputError):
            assert parse(json.dumps({"markups": [markup | fields]})) is not None


@pytest.mark.parametrize("text", [" ,X,Y\n1,4,6", "y;x;\n6;4;1"])
def test_imagejs_pixels_in_any_order_of_columns(tmp_path, text):
    picture = sitk.Image(9, 9, sitk.sitkUInt8)
    picture.SetSpacing((0.5, 0.5))
    assert read(tmp_path, text, image=picture).points_lps.tolist() == [[2, 3, 0]]


def named(*names):
    return Landmarks(np.arange(len(names), dtype=float)[:, None] * [1, 1, 1], names)


@pytest.mark.parametrize(
    ("fixed", "moving", "rule", "partners", "left_out"),
    [
        (("a", "b", "c"), ("C", "a ", "b"), "name", [1, 2, 0], ()),
        (("F-1", "F-2", "F-3"), ("M-1", "M-03"), "number", [0, 1], ("fixed F-2 (no partner)",)),
        (("a", "b"), ("c", "d"), "order", [0, 1], ()),
        (("", ""), ("M-2", "M-1"), "order", [0, 1], ()),
        (("p", "p"), ("p", "p"), "order", [0, 1], ()),
    ],
)
def test_pairing(fixed, moving, rule, partners, left_out):
    pairs = pair(named(*fixed), named(*moving))
    assert (pairs.paired_by, pairs.moving_lps[:, 0].tolist(), pairs.left_out) == (
        rule,
        partners,
        left_out,
    )


def test_an_unplaced_point_does_not_shift_the_later_pairs():
    fixed = named("", "", "")
    fixed.points_lps[0] = np.nan
    pairs = pair(fixed, named("", "", ""))
    np.testing.assert_array_equal(pairs.fixed_lps, pairs.moving_lps)
    assert pairs.left_out == ("fixed 1 (not placed)", "moving 1 (no partner)")


def test_lists_of_different_lengths_without_names_are_refused():
    with pytest.raises(InputError, match="3 fixed and 2 moving landmarks cannot be paired"):
        pair(named("", "", ""), named("", ""))


@pytest.mark.parametrize(
    ("header", "signs"),
    [
        ("x_ras,y_ras,z_ras", -1),
        ("RAS X (mm);RAS Y (mm);RAS Z (mm)", -1),
        ("x [RAS] y [RAS] z [RAS]", -1),
        ("# posX_RAS posY_RAS posZ_RAS", -1),
        ("Points_RAS\nx,y,z", -1),
        ("x_lps,y_lps,z_lps", 1),
        ("Xmm,Ymm,Zmm", 1),
        ("fixed_x,fixed_y,fixed_z", 1),
        ("Doe, M, 54 y\nx,y,z\nmm,mm,mm", 1),
        ("Lung landmarks inhale", 1),
    ],
)
def test_a_header_is_understood_in_full(tmp_path, header, signs):
    separator = next((mark for mark in ";," if mark in header), " ")
    found = read(tmp_path, f"{header}\n{rows(np.array(LPS), separator)}")
    np.testing.assert_array_equal(found.points_lps, np.multiply(LPS, [signs, signs, 1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x_cm,y_cm,z_cm\n1,2,3", "not in millimetres"),
        ("x,y,z_m\n1,2,3", "not in millimetres"),
        ("x,y,z\nm,m,m\n1,2,3", "not in millimetres"),
        ("In micrometres\n1 2 3", "not in millimetres"),
        ("x,y,z,unit\n1,2,3,cm", "not in millimetres"),
        ("x_vox,y_vox,z_vox\n1,2,3", "not in millimetres"),
        ("x_index,y_index,z_index\n1,2,3", "not in millimetres"),
        ("x_ras,y_lps,z\n1,2,3", "header in line 1"),
        ("x_mni,y_mni,z_mni\n1,2,3", "header in line 1"),
        ("x,y,z_iec\n1,2,3", "header in line 1"),
        ("x,y,z,space\n1,2,3,MNI", "header in line 1"),
        ("x,y,z,space\n1,2,3,RAS\n1,2,3,LPS", "both LPS and RAS"),
        ("LR AP SI\n1 2 3", "header in line 1"),
        ("# row col slice\n1 2 3", "header in line 1"),
        ("Breite;Tiefe;Höhe\n1;2;3", "header in line 1"),
        ("Coordinates in LPI\n1 2 3", "coordinate system 'LPI'"),
    ],
)
def test_a_header_that_is_not_lps_millimetres_is_never_taken_for_them(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_column_can_state_the_space(tmp_path):
    found = read(tmp_path, "x,y,z,Coordinate system,unit\n1,2,3,RAS,mm")
    assert found.points_lps.tolist() == [[-1, -2, 3]]


@pytest.mark.parametrize(
    ("space", "expected"),
    [("lps", [21, 35, 100]), ("index0", [14.7, 24.5, 100]), ("index1", [14, 23.8, 100])],
)
def test_imagejs_slice_number_is_no_length(tmp_path, space, expected):
    image, text = sitk.Image(100, 100, 60, sitk.sitkUInt8), " ,Area,X,Y,Slice\n1,0,21,35,41\n"
    image.SetSpacing((0.7, 0.7, 2.5))
    found = read(tmp_path, text, image=image, landmark_space=space)
    np.testing.assert_allclose(found.points_lps, [expected])
    with pytest.raises(InputError, match="calibrated lengths"):
        read(tmp_path, text.replace("21", "21.7"), image=image)
    for options in ({"image": IMAGE}, {}):
        with pytest.raises(InputError, match="slice numbers"):
            read(tmp_path, text, landmark_space="lps", **options)


def test_whole_numbers_that_fit_both_as_millimetres_and_as_indices_are_asked_about(tmp_path):
    image, values = sitk.Image(100, 100, 60, sitk.sitkUInt8), np.arange(1, 13).reshape(4, 3)
    image.SetSpacing((2, 2, 2))
    with pytest.raises(InputError, match="as millimetres and as voxel indices"):
        read(tmp_path, rows(values), image=image)
    for given_mm in (2 * values, values + 0.1):
        np.testing.assert_array_equal(
            read(tmp_path, rows(given_mm), image=image).points_lps, given_mm
        )


@pytest.mark.parametrize("name", ["Côte", "Läsion größer", "Œil ébréché à côté", "Taë Düvô"])
def test_a_western_windows_file_keeps_its_names(tmp_path, name):
    assert read(tmp_path, f"{name};1;2;3\n", encoding="cp1252").names == (name,)


@settings(max_examples=200)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=30))
def test_valid_utf_8_is_always_utf_8(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").write_bytes(f"name,x\n{text}".encode())
        assert read_text(Path(folder, "a")) == f"name,x\n{text}"
