"""Writing a set of files into a folder, whole or not at all.

They are written into `new`, in a hidden staging folder. Then the files that they replace move to
`old`, `new` is renamed `whole`, and its files move out. Wherever a run is killed, the next can tell
from those names whether to undo the swap or to finish it.
"""

import os
import shutil
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from adagradreg.core.errors import InputError
from adagradreg.core.text import quoted
from adagradreg.files import ownership
from adagradreg.files.ownership import Written

_STAGING = ".adagradreg-partial-"
_NEW, _OLD, _WHOLE, _LOCK = "new", "old", "whole", "lock"
_LONGEST_UNLOCKED_S = 60
_BLOCK_BYTES = 1 << 16


def check_writable(folder: Path, overwrite: bool) -> None:
    """Fail now, rather than after the work, if the folder cannot take a result."""
    existing = next(path for path in (folder, *folder.parents, Path.cwd()) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{quoted(existing)} is a file; choose a folder for the result.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{quoted(existing)} cannot be written to; choose another folder.")
    for place in (folder, folder.parent):
        remove_leftovers(place)
    if (
        existing == folder
        and not overwrite
        and any(not p.name.startswith(".") for p in folder.iterdir())
    ):
        raise InputError(
            f"The folder {quoted(folder)} is not empty; choose another, "
            "or replace the result in it with --overwrite (in Python, overwrite=True)."
        )


def check_file(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    check_writable(path.parent, overwrite=True)
    if path.is_dir():
        raise InputError(f"{quoted(path)} is a folder; give the name of a file.")
    ownership.check_not_inputs([path], inputs)
    if os.path.lexists(path) and not overwrite:
        raise InputError(
            f"{quoted(path)} exists; choose another name, "
            "or replace it with --overwrite (in Python, overwrite=True)."
        )


@contextmanager
def staged(
    folder: Path, overwrite: bool, written: Written, inputs: Collection[Path] = ()
) -> Iterator[Path]:
    """Yield a folder to write into, whose files then take the place of those `written` before."""
    check_writable(folder, overwrite)
    # An existing folder may be a mount point, or someone's working directory: it must stay.
    in_place = folder.is_dir()
    with writing_to(folder), _staging_in(folder if in_place else folder.parent) as staging:
        yield staging / _NEW
        if in_place:
            check_writable(folder, overwrite)
            _swap(staging, written, inputs)
        else:
            (staging / _NEW).rename(folder)


@contextmanager
def staged_file(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to, which then takes the place of `path`."""
    check_file(path, overwrite, inputs)
    with writing_to(path), _staging_in(path.parent) as staging:
        yield (new := staging / _NEW / path.name)
        if path.exists():
            _flush(new)
        new.replace(path)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "free some space or choose another folder"
        if isinstance(error, PermissionError):
            remedy = "close it in other programs, such as Excel, or choose another folder"
            # Name the file that is held, which either end of a move may be.
            named = (Path(name) for name in (error.filename, error.filename2) if name)
            path = next((held for held in named if _STAGING not in str(held)), path)
        raise InputError(
            f"Cannot write to {quoted(path)} ({error.strerror or error}); {remedy}."
        ) from error


def check_room(path: Path, count: int = _BLOCK_BYTES) -> None:
    """Raise `OSError` unless a file can grow by so many bytes, for writers that would not say."""
    with path.open("ab", buffering=0) as file:
        length = file.tell()
        try:
            while (missing := length + count - file.tell()) > 0:
                file.write(bytes(min(missing, _BLOCK_BYTES)))
        finally:
            file.truncate(length)


def remove_leftovers(folder: Path) -> None:
    """Remove what killed runs left here. A run that is still at work holds its lock."""
    for staging in folder.glob(f"{_STAGING}*"):
        with suppress(OSError, NotImplementedError):
            is_recent = time.time() - staging.stat().st_mtime < _LONGEST_UNLOCKED_S
            if not (is_recent and set(os.listdir(staging)) <= {_LOCK}):
                with _locked(staging):
                    _settle(staging)
                shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    staging = folder / f"{_STAGING}{uuid.uuid4().hex}"
    try:
        staging.mkdir(parents=True)
        with _locked(staging, is_needed=False):
            (staging / _NEW).mkdir()
            try:
                yield staging
            finally:
                _settle(staging)
    finally:
        # Files that could not be put back wait for the next run.
        if not any((staging / name).exists() for name in (_OLD, _WHOLE)):
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _locked(staging: Path, is_needed: bool = True) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(staging / _LOCK, timeout=0)
    # Some clusters' file systems have no locks.
    with suppress(*(() if is_needed else (NotImplementedError,))):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _swap(staging: Path, written: Written, inputs: Collection[Path]) -> None:
    folder, names = staging.parent, ownership.names_in(staging / _NEW)
    outdated, edited = ownership.plan_replacement(folder, names, written, inputs)
    for name in names if outdated else ():
        _flush(staging / _NEW / name)
    moves = [(folder / name, staging / _OLD / name) for name in outdated]
    moves += [(folder / name, kept) for name, kept in edited.items()]
    moves += [(staging / _NEW, staging / _WHOLE), *_moves_out(staging / _WHOLE, names)]
    done = []
    try:
        for source, target in moves:
            done.append((source, target))
            move(source, target)
    except BaseException:
        for source, target in reversed(done):
            if not os.path.lexists(source):
                target.rename(source)
        raise
    remove_emptied(folder, outdated)


def remove_emptied(folder: Path, names: Collection[str]) -> None:
    """Remove the subfolders that held nothing but these files."""
    parents = {parent for name in names for parent in Path(name).parents[:-1]}
    for emptied in (folder / parent for parent in sorted(parents, reverse=True)):
        with suppress(OSError):
            emptied.rmdir()


def _settle(staging: Path) -> None:
    """Finish or undo a swap that was cut off, and remove what is then left over."""
    kept = staging / (_WHOLE if (staging / _WHOLE).exists() else _OLD)
    for source, target in _moves_out(kept, ownership.names_in(kept)):
        if not os.path.lexists(target):
            move(source, target)
    for name in (_NEW, _OLD, _WHOLE):
        if (staging / name).exists():
            shutil.rmtree(staging / name)


def _moves_out(part: Path, names: list[str]) -> list[tuple[Path, Path]]:
    # A record marks its folder as finished, so it comes last.
    ordered = sorted(names, key=lambda name: (name.endswith(".json"), -name.count("/")))
    return [(part / name, part.parents[1] / name) for name in ordered]


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _flush(path: Path) -> None:
    """A network drive or a quota may report a failed write only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
