"""Text: reading a file of it, and phrases that several messages share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from adagradreg.core.errors import InputError

MAX_TEXT_BYTES = 100_000_000
_MOST_LISTED = 10


def read_text(path: Path) -> str:
    import charset_normalizer

    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"'{path}' is over the limit of {MAX_TEXT_BYTES // 10**6} MB for a text file; "
                "check that it is the right file."
            )
        match = charset_normalizer.from_path(path).best()
    except OSError as error:
        raise InputError(f"Cannot read '{path}' ({error.strerror}); check the path.") from None
    if match is None:
        raise InputError(f"'{path}' is not a text file; check that it is the right file.")
    return str(match)


def listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    more = len(items) - most
    return ", ".join(items[:most]) + (f" and {more} more" if more > 0 else "")


def place_text(point_lps: Sequence[float]) -> str:
    """Name the sides, as Slicer's Data Probe does: that reads the same in LPS and in RAS."""
    parts = (
        f"{sides[int(mm < 0)]} {abs(mm):.0f}"
        for sides, mm in zip(("LR", "PA", "SI"), point_lps, strict=True)
    )
    return f"({', '.join(parts)}) mm"


def vector_text(numbers: Iterable[float]) -> str:
    return ", ".join(f"{number:z.1f}" for number in numbers)
