"""Presets: TOML files of settings, bundled beside this file or written by users."""

import os
import tomllib
from pathlib import Path
from typing import Any

from adagradreg.core.errors import InputError
from adagradreg.core.settings import DEFAULTS, Settings, check_names
from adagradreg.core.text import quoted, read_text

_ORDER = ("general", "lung", "aboarab2021", "qiao2014")
BUNDLED = {name: Path(__file__).with_name(f"{name}.toml") for name in _ORDER}


def resolve(**overrides: Any) -> Settings:
    """Return the defaults, overridden by the preset, overridden by the other arguments."""
    check_names(overrides)
    preset = overrides.pop("preset", DEFAULTS["preset"])
    if not isinstance(preset, str | os.PathLike):
        raise InputError(f"preset cannot be {preset!r}; use a preset's name or a file's path.")
    path = BUNDLED.get(str(preset).strip().lower(), Path(preset))
    if not os.path.isfile(path):
        raise InputError(
            f"There is no preset {quoted(preset)}; use {', '.join(BUNDLED)} "
            "or the path of a TOML file."
        )
    text = read_text(path)
    try:
        values = {name.lower(): value for name, value in tomllib.loads(text).items()}
        if "preset" in values:
            raise InputError("A preset cannot name another preset; copy its lines instead.")
        check_names(values)
        Settings(**values)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The preset {quoted(path)} is not valid TOML; correct this: {error}."
        ) from None
    except InputError as error:
        raise InputError(f"In the preset {quoted(path)}: {error}") from None
    # Only the name is kept: a result should not record where a user's files are.
    return Settings(
        **(values | overrides), preset=path.stem if path in BUNDLED.values() else path.name
    )
