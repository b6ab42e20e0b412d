"""Text: reading a file of it, and phrases that several messages share."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from adagradreg.core.errors import InputError

MAX_TEXT_BYTES = 100_000_000
_MOST_LISTED = 10
# The first that can decode a file is taken. UTF-16 needs its byte-order mark.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_QUOTED = re.compile(r"""(?<!\w)(['"]).*?\1(?!\w)""", re.S)


def read_text(path: Path) -> str:
    import charset_normalizer

    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{quoted(path)} is over the limit of {MAX_TEXT_BYTES // 10**6} MB for a "
                "text file; check that it is the right file."
            )
        matches = charset_normalizer.from_path(path, threshold=math.inf, cp_isolation=_ENCODINGS)
    except OSError as error:
        raise InputError(
            f"Cannot read {quoted(path)} ({error.strerror}); check the path."
        ) from None
    text = str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default="\0"))
    if "\0" in text:
        raise InputError(
            f"{quoted(path)} is not a text file in UTF-8; check it, and save it as UTF-8."
        )
    return text


def quoted(private: object) -> str:
    """Put a path or a header's field into a message, such that `without_quoted` finds all of it."""
    return "'" + re.sub(r"'(?!\w)", "\N{RIGHT SINGLE QUOTATION MARK}", str(private)) + "'"


def without_quoted(message: str) -> str:
    """Return a message that may be shared: what it quotes can name a patient."""
    return _QUOTED.sub("[...]", message)


def folded_name(name: str) -> str:
    """Return what is left of a name however it is spaced and capitalised."""
    return "".join(name.split()).casefold()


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
