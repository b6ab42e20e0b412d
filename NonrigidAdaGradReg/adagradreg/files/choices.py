"""Choosing one of several things in a file or a folder: `path#name`, or `(source, name)`."""

import os
import re
from typing import Any


def split_choice(source: Any) -> tuple[Any, str | None]:
    if isinstance(source, tuple) and len(source) == 2:
        return source[0], str(source[1]).strip()
    if isinstance(source, str | os.PathLike) and not os.path.exists(source):
        text = os.fspath(source)
        # Either part may hold the mark itself.
        for mark in reversed(list(re.finditer("#", text))):
            if os.path.exists(text[: mark.start()]):
                return text[: mark.start()], text[mark.end() :].strip()
    return source, None
