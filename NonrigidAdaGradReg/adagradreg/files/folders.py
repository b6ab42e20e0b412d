"""Writing a set of files into a folder, whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from adagradreg.core.errors import InputError

_STAGING = ".adagradreg-partial-"


def check_writable(folder: Path, overwrite: bool) -> None:
    """Fail now, rather than after the work, if the folder cannot take a result."""
    existing = next(path for path in (folder, *folder.parents, Path.cwd()) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"'{existing}' is a file; choose a folder for the result.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"'{existing}' cannot be written to; choose another folder.")
    if (
        existing == folder
        and not overwrite
        and any(not p.name.startswith(".") for p in folder.iterdir())
    ):
        raise InputError(
            f"The folder '{folder}' is not empty; choose another, "
            "or replace the result in it with --overwrite (in Python, overwrite=True)."
        )


@contextmanager
def staged(folder: Path, overwrite: bool, owned: Sequence[str]) -> Iterator[Path]:
    """Yield a folder to write into, whose files then appear in `folder` together.

    Files named in `owned` are replaced or removed; the user's other files are left alone. The
    first of them marks a finished folder, so it is the first to go and the last to come.
    """
    check_writable(folder, overwrite)
    # An existing folder may be a mount point, or someone's working directory: it must stay.
    in_place = folder.is_dir()
    staging = (folder if in_place else folder.parent) / f"{_STAGING}{uuid.uuid4().hex}"
    try:
        (staging / "new").mkdir(parents=True)
        yield staging / "new"
        if in_place:
            check_writable(folder, overwrite)
            _swap(staging / "new", folder, staging, owned)
        else:
            (staging / "new").rename(folder)
    except OSError as error:
        raise InputError(
            f"Cannot write to '{folder}' ({error.strerror or error}); "
            "free some space or choose another folder."
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def check_file(path: Path, overwrite: bool) -> None:
    check_writable(path.parent, overwrite=True)
    if path.is_dir():
        raise InputError(f"'{path}' is a folder; give the name of a file.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(
            f"'{path}' exists; choose another name, "
            "or replace it with --overwrite (in Python, overwrite=True)."
        )


@contextmanager
def staged_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a path to write to, which then takes the place of `path`."""
    check_file(path, overwrite)
    with staged(path.parent, True, ()) as staging:
        yield staging / path.name


def _swap(new: Path, folder: Path, attic: Path, owned: Sequence[str]) -> None:
    written = [path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()]
    names = list(dict.fromkeys([*owned, *written]))
    moves = [
        (folder / name, attic / str(n)) for n, name in enumerate(names) if (folder / name).is_file()
    ]
    moves += [(new / name, folder / name) for name in reversed(names) if (new / name).exists()]
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(exist_ok=True)
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
    for emptied in {source.parent for source, _ in moves} - {folder}:
        with suppress(OSError):
            emptied.rmdir()


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed writer left here. No other may be at work in the folder."""
    for leftover in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(leftover, ignore_errors=True)
