"""Units of length, as file headers spell them."""

import re

from adagradreg.core.errors import InputError
from adagradreg.core.text import quoted

_SPELLINGS = {
    1e-6: r"nm|nanomet(er|re)s?",
    1e-3: r"([uµμ]|\\u00b5)m|microns?|micromet(er|re)s?",
    1.0: r"mm|millimet(er|re)s?",
    10.0: r"cm|centimet(er|re)s?",
    25.4: r"inch(es)?",
    1000.0: r"m|met(er|re)s?",
}


def mm_per(unit: str) -> float | None:
    """Return None for a word that is no unit of length."""
    word = unit.strip().lower()
    return next((mm for mm, spelling in _SPELLINGS.items() if re.fullmatch(spelling, word)), None)


def header_unit_mm(unit: str, name: str) -> float:
    """An image that names no unit is in millimetres."""
    if unit.strip().lower() in ("", "?", "???", "unknown", "pixel", "pixels"):
        return 1.0
    if (mm := mm_per(unit)) is None:
        raise InputError(f"{name} has the unknown unit {quoted(unit)}; save it in millimetres.")
    return mm
