"""Which files are ours to replace: those that a record of ours lists, and never an input."""

import hashlib
import itertools
import json
import os
from collections.abc import Collection, Iterable
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from adagradreg.core.errors import InputError
from adagradreg.core.text import quoted
from adagradreg.files.source_files import files_read

Written: TypeAlias = dict[str, str | None]
"""Each file's SHA-256, or None where the record has only its name. The record itself is first."""


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def names_in(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def digests_in(folder: Path) -> dict[str, str]:
    """Return what a record says of the files that were written beside it."""
    return {name: digest_of(folder / name) for name in names_in(folder)}


def read_record(path: Path, *keys: str) -> dict[str, Any]:
    """Return nothing unless the file is JSON with these keys: another program may use its name."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return document if isinstance(document, dict) and document.keys() >= set(keys) else {}


def listed_by(record: str, files: Iterable[str] | Written) -> Written:
    """Return a record and its files, less any name that leads out of their folder."""
    digests = files if isinstance(files, dict) else dict.fromkeys(files)
    return {record: None} | {
        name: digest
        for name, digest in digests.items()
        if not (PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts)
    }


def is_unchanged(folder: Path, name: str, written: Written) -> bool:
    path = folder / name
    if name not in written or not path.is_file():
        return False
    return written[name] is None or written[name] == digest_of(path)


def inputs_among(paths: Iterable[Path], inputs: Collection[Path]) -> list[Path]:
    """Compare the files themselves, since links and letter case give one file many names."""

    def identity(path: Path) -> object:
        status = path.stat()
        # Some network drives number no files.
        return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()

    present = list(filter(os.path.isfile, paths))
    read = {identity(file) for path in inputs for file in files_read(path)} if present else set()
    return [path for path in present if identity(path) in read]


def check_not_inputs(paths: Iterable[Path], inputs: Collection[Path]) -> None:
    if found := inputs_among(paths, inputs):
        raise InputError(
            f"{quoted(found[0])} is an input, and those are never replaced; choose another output."
        )


def check_replaceable(
    folder: Path, names: Collection[str], written: Written, inputs: Collection[Path]
) -> None:
    check_not_inputs((folder / name for name in names), inputs)
    for name in names:
        path = folder / name
        if os.path.lexists(path) and (name not in written or path.is_dir()):
            raise InputError(
                f"{quoted(path)} is in the way, and no record shows that adagradreg wrote it; "
                "move it, or choose another folder."
            )


def plan_replacement(
    folder: Path, names: Collection[str], written: Written, inputs: Collection[Path]
) -> tuple[list[str], dict[str, Path]]:
    """Return the files that go to make room for `names`, and new paths for those that must stay.

    A file that was edited since we wrote it holds the user's work.
    """
    check_replaceable(folder, names, written, inputs)
    unchanged = [name for name in written if is_unchanged(folder, name, written)]
    read = inputs_among((folder / name for name in unchanged), inputs)
    edited = [name for name in names if name not in unchanged and os.path.lexists(folder / name)]
    return (
        [name for name in unchanged if folder / name not in read],
        {name: _name_for_edited(folder / name) for name in edited},
    )


def _name_for_edited(path: Path) -> Path:
    names = (f"edited-{number}-{path.name}" for number in itertools.count(1))
    return next(itertools.filterfalse(os.path.lexists, map(path.with_name, names)))
