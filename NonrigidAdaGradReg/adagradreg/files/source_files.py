"""Which files are read for a path: a header's data files, or a folder's DICOM files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from adagradreg.core.errors import InputError
from adagradreg.core.names import RECORD, TRANSFORM
from adagradreg.core.text import quoted
from adagradreg.files.choices import split_choice

MAX_FILES = 200_000
_PREAMBLE_BYTES = 128
_MOST_HEADER_BYTES = 20_000_000
_HEADER_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
_DATA_FILE = re.compile(r"^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", re.M | re.I)
_NUMBERED = re.compile(r"([^%]*%\d{0,2}d[^%\s]*)(?: +(\d+) +(\d+)(?: +(-?\d+))?.*)?")
_PAIR = re.compile(r"(.*)\.(?:hdr|img)(?:\.gz)?", re.I)


def paths_among(sources: Iterable[Any], initial: Any = None) -> tuple[Path, ...]:
    """Return the path of each input that has one. As `initial`, a folder is a result's."""
    is_result = isinstance(initial, str | os.PathLike) and os.path.isdir(initial)
    sources = [
        *sources,
        *([Path(initial, RECORD), Path(initial, TRANSFORM)] if is_result else [initial]),
    ]
    wholes = (split_choice(split_choice(source)[0])[0] for source in sources)
    return tuple(Path(whole).absolute() for whole in wholes if isinstance(whole, str | os.PathLike))


def files_read(path: Path) -> list[Path]:
    if path.is_dir():
        found = dicom_files_in(path)
    elif _PAIR.fullmatch(path.name):
        found = list(nifti_pair(path))
    else:
        found = [path, *_data_files(path)]
    return list(filter(os.path.isfile, found))


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_PREAMBLE_BYTES + 4)
    # Old files have no preamble, and begin with group 2 or 8.
    is_cut = len(start) < _PREAMBLE_BYTES + 4 and path.suffix.lower() == ".dcm"
    return start[_PREAMBLE_BYTES:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00") or is_cut


def dicom_files_in(folder: Path) -> list[Path]:
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [child for child in folders if not child.startswith(".")]
        paths += [Path(parent, file) for file in names if not file.startswith("._")]
        if len(paths) > MAX_FILES:
            raise InputError(
                f"{quoted(folder)} is over the limit of {MAX_FILES:,} files; give one study."
            )
    return sorted(path for path in paths if path.is_file() and is_dicom(path))


def nifti_pair(path: Path) -> tuple[Path, Path]:
    """Return the `.hdr` and the `.img` that go with either. Each may be packed by itself."""
    stem = _PAIR.sub(r"\1", path.name)

    def named(ending: str) -> Path:
        endings = (ending, f"{ending}.gz", ending.upper(), f"{ending}.gz".upper())
        paths = [path.with_name(stem + each) for each in endings]
        given = [path] if ending in path.name[len(stem) :].lower() else []
        return next(filter(os.path.isfile, given + paths), paths[0])

    return named(".hdr"), named(".img")


def text_header(path: Path) -> str:
    """Return the lines of a NRRD or MetaImage file that stand before its voxels."""
    lines, size = [], 0
    with path.open("rb") as file:
        while size < _MOST_HEADER_BYTES and (line := file.readline(_MOST_HEADER_BYTES)):
            lines.append(os.fsdecode(line))
            size += len(line)
            ends_nrrd = not line.strip() and lines[0].startswith("NRRD")
            if ends_nrrd or re.match(rb"ElementDataFile *= *LOCAL", line, re.I):
                break
    return "".join(lines)


def _data_files(path: Path) -> list[Path]:
    is_header = path.suffix.lower() in _HEADER_SUFFIXES and path.is_file()
    if not (is_header and (named := _DATA_FILE.search(header := text_header(path)))):
        return []
    if named[1].split()[:1] == ["LIST"]:
        names = header[named.end() :].splitlines()
    elif numbered := _NUMBERED.fullmatch(named[1]):
        first, last = sorted((int(numbered[2] or 1), int(numbered[3] or MAX_FILES)))
        numbers = range(first, last + 1)[:MAX_FILES]
        names = [numbered[1] % number for number in numbers]
    else:
        # MetaImage also looks for a packed copy.
        names = [named[1] + ending for ending in ("", ".gz", ".Z")]
    return [path.parent / name.strip() for name in names]
