"""Surface models, through VTK's readers and writers, which keep whatever else a file holds."""

import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array
from adagradreg.core.text import quoted
from adagradreg.files.folders import check_room

FORMATS = {
    ".vtk": ("vtkIOLegacy", "vtkPolyData"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyData"),
    ".stl": ("vtkIOGeometry", "vtkSTL"),
    ".ply": ("vtkIOPLY", "vtkPLY"),
    ".obj": ("vtkIOGeometry", "vtkOBJ"),
}
# Slicer writes SPACE=RAS or SPACE=LPS near the start, and takes a file without it for LPS.
_HEADER_BYTES = 1024
_PLY_BYTES = {
    name: size
    for size, names in [
        (1, b"char uchar int8 uint8"),
        (2, b"short ushort int16 uint16"),
        (8, b"double float64"),
    ]
    for name in names.split()
}


def is_model(path: Path) -> bool:
    if path.suffix.lower() != ".vtk":
        return path.suffix.lower() in FORMATS
    return b"STRUCTURED_POINTS" not in _header(path).upper()


def read_model(path: Path) -> Any:
    """Return a `vtkPolyData` in LPS."""
    reader, complaints = _made(path, "Reader"), list[str]()
    is_cut = _header(path).startswith(b"ply") and _is_cut_ply(path)
    reader.AddObserver("ErrorEvent", lambda *_: complaints.append("error"))
    if not is_cut:
        with _output_window() as window:
            reader.Update()
        # The legacy reader only warns, and fills the rest with whatever memory held.
        complaints += re.findall("Error reading", window.GetOutput() or "")
    model = reader.GetOutput()
    if complaints or reader.GetErrorCode() or model.GetNumberOfPoints() == 0:
        raise InputError(
            f"{quoted(path)} holds no points, or not all; check that it is a complete file."
        )
    fields = model.GetFieldData()
    space = fields.GetAbstractArray("SPACE")
    is_ras = space.GetValue(0) == "RAS" if space else re.search(rb"SPACE=RAS", _header(path))
    fields.RemoveArray("SPACE")
    return moved(model, lambda points: points * LPS_RAS_SIGNS) if is_ras else model


def points_of(model: Any) -> Array:
    return np.array(_vtk("util.numpy_support").vtk_to_numpy(model.GetPoints().GetData()), float)


def moved(model: Any, mapping: Callable[[Array], Array]) -> Any:
    """Return a copy whose points are mapped, with new normals if it had any."""
    support, filters = _vtk("util.numpy_support"), _vtk("vtkFiltersCore")
    copy = model.NewInstance()
    copy.DeepCopy(model)
    points = support.vtk_to_numpy(copy.GetPoints().GetData())
    points[:] = mapping(points.astype(np.float64))
    copy.GetPoints().Modified()
    if copy.GetPointData().GetNormals() is None:
        return copy
    copy.GetPointData().SetNormals(None)
    normals = filters.vtkPolyDataNormals()
    normals.SetInputData(copy)
    normals.SplittingOff()
    normals.ConsistencyOff()
    normals.Update()
    return normals.GetOutput()


def write_model(model: Any, path: Path) -> None:
    writer = _made(path, "Writer")
    writer.SetInputData(model)
    if hasattr(writer, "SetFileTypeToBinary"):
        writer.SetFileTypeToBinary()
    if hasattr(writer, "SetHeader"):
        writer.SetHeader("SPACE=LPS")
    if not writer.Write() or writer.GetErrorCode():
        raise OSError(f"{quoted(path.name)} could not be finished")
    # Not every writer looks whether its last bytes arrived.
    check_room(path)


def _made(path: Path, job: str) -> Any:
    if path.suffix.lower() not in FORMATS:
        raise InputError(
            f"{quoted(path.name)} is no name for a model; end it in {', '.join(FORMATS)}."
        )
    module, stem = FORMATS[path.suffix.lower()]
    made = getattr(_vtk(module), stem + job)()
    made.SetFileName(str(path))
    # Observed, errors stay out of the terminal; ours say more.
    made.AddObserver("ErrorEvent", lambda *_: None)
    return made


@contextmanager
def _output_window() -> Iterator[Any]:
    core = _vtk("vtkCommonCore")
    usual, own = core.vtkOutputWindow.GetInstance(), core.vtkStringOutputWindow()
    core.vtkOutputWindow.SetInstance(own)
    try:
        yield own
    finally:
        core.vtkOutputWindow.SetInstance(usual)


def _is_cut_ply(path: Path) -> bool:
    """VTK would crash on it. A face has at least three corners."""
    header, _, body = path.read_bytes().partition(b"end_header")
    rows = needed = 0
    for count, lines in re.findall(rb"element \w+ (\d+)((?:\s+property.*)*)", header):
        rows += int(count)
        for listed, kind in re.findall(rb"property (?:list (\w+) )?(\w+)", lines):
            own = _PLY_BYTES.get(kind, 4)
            needed += int(count) * (_PLY_BYTES.get(listed, 4) + 3 * own if listed else own)
    if b"format ascii" in header:
        return len(body.strip().splitlines()) < rows
    return len(body) <= needed


def _vtk(module: str) -> Any:
    return importlib.import_module(f"vtkmodules.{module}")


def _header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_BYTES)
    except OSError as error:
        raise InputError(
            f"Cannot read {quoted(path)} ({error.strerror}); check the path."
        ) from None
