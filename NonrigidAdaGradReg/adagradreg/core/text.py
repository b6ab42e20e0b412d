"""Text files, whatever their encoding."""

from pathlib import Path

import charset_normalizer

from adagradreg.core.errors import InputError

MAX_TEXT_BYTES = 100_000_000


def read_text(path: Path) -> str:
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
