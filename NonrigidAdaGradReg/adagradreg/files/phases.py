"""The phases of a sequence, from a list, a 4D file, a `.seq.nrrd` or a DICOM folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import SimpleITK as sitk

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array, Grid
from adagradreg.files import images
from adagradreg.files.choices import split_choice
from adagradreg.files.image_file import DICOM, format_of, read_file, reading

MAX_PHASES = 1000
_NRRD_TYPES = {"float32": "float", "float64": "double"}


def as_phases(source: Any) -> tuple[list[sitk.Image], list[str]]:
    """Return the volumes in order, and a name for each."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, list | tuple):
        _check_count(len(source))
        found, names = list(source), [str(number) for number in range(len(source))]
    else:
        whole, choice = split_choice(source)
        name = images.name_of(whole, "sequence")
        if isinstance(whole, sitk.Image):
            found, names = _split(whole)
        else:
            with reading(Path(whole), name):
                if format_of(Path(whole), name) == DICOM:
                    found, names = _from_dicom(Path(whole), choice, name)
                else:
                    found, names = _split(read_file(Path(whole), name))
    return [
        images.as_registrable(image, f"phase {n}") for image, n in zip(found, names, strict=True)
    ], names


def _check_count(count: int) -> None:
    if not 2 <= count <= MAX_PHASES:
        raise InputError(
            f"The sequence has {count} phase{'s' * (count != 1)}; give from 2 to {MAX_PHASES:,} "
            "images, a 4D file, or a DICOM folder of phases."
        )


def _split(image: sitk.Image) -> tuple[list[sitk.Image], list[str]]:
    count = images.volumes_in(image)
    _check_count(count)
    keys = [key for key in image.GetMetaDataKeys() if key.endswith(" index values")]
    names = [unquote(value) for key in keys for value in image.GetMetaData(key).split()]
    if len(names) != count:
        names = [str(number) for number in range(count)]
    return [images.volume_at(image, number) for number in range(count)], names


def _from_dicom(path: Path, choice: str | None, name: str) -> tuple[list[sitk.Image], list[str]]:
    from adagradreg.files import dicom

    everything = dicom.find_stacks(path, name)
    stacks = dicom.chosen(everything, choice, name)
    # Scanners put an average and a maximum beside the phases.
    stacks = [stack for stack in stacks if stack.phase is not None] or stacks
    _check_count(len(stacks))
    phases = [stack.phase for stack in stacks]
    by_phase, by_time = (
        None not in keys and len(set(keys)) == len(keys)
        for keys in (list[Any](phases), [stack.time for stack in stacks])
    )
    series = {stack.header.get("SeriesInstanceUID") for stack in stacks}
    if len(series) > 1 and not (by_phase or by_time):
        raise InputError(
            f"{name} has series whose headers give no order of phases; name each in order, or for "
            f"one series of phases its number: {dicom.how_to_choose(stacks, everything)}"
        )
    names = [str(phase if by_phase else number) for number, phase in enumerate(phases)]
    return [dicom.assemble(stack, name) for stack in stacks], names


def write_sequence(
    path: Path, grid: Grid, names: Sequence[str], volumes: Iterable[Array], kind: Any
) -> None:
    """Write Slicer's `.seq.nrrd`, a phase at a time. ITK cannot mark an axis as a list."""
    kind = np.dtype(kind).newbyteorder("<")
    steps = np.reshape(grid.direction, (3, 3)) * grid.spacing
    vectors = [f"({','.join(map(repr, vector))})" for vector in [*steps.T.tolist(), grid.origin]]
    header = [
        "NRRD0005",
        f"type: {_NRRD_TYPES.get(kind.name, kind.name)}",
        "dimension: 4",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, grid.size))} {len(names)}",
        f"space directions: {' '.join(vectors[:3])} none",
        "kinds: domain domain domain list",
        'labels: "" "" "" "phase"',
        "endian: little",
        "encoding: raw",
        f"space origin: {vectors[3]}",
        "DataNodeClassName:=vtkMRMLScalarVolumeNode",
        "axis 3 index type:=text",
        f"axis 3 index values:={' '.join(quote(name, safe='') for name in names)}",
    ]
    with path.open("wb") as file:
        file.write(("\n".join(header) + "\n\n").encode())
        for volume in volumes:
            file.write(np.ascontiguousarray(volume, kind).data)
