"""Which packages a command needs. pip sees to them, but inside Slicer nobody has."""

import importlib.util
import sys
from collections.abc import Iterable

_ENGINE = (
    *("numpy", "scipy", "SimpleITK", "torch", "charset_normalizer", "jinja2", "PIL", "pydicom"),
    "filelock",
)
_FURTHER = {
    "demo": ("matplotlib",),
    "compare": ("matplotlib",),
    "sequence": ("matplotlib",),
    "batch": ("psutil",),
}
_ON_PYPI = {"PIL": "pillow", "distributed": '"dask[distributed]"'}


def missing_packages(command: str, *further: str) -> str:
    return missing([*_ENGINE, *_FURTHER.get(command, ()), *further])


def missing(needed: Iterable[str]) -> str:
    """Return a sentence with the command that installs them, or nothing. None is imported."""
    names = [_ON_PYPI.get(name, name) for name in needed if importlib.util.find_spec(name) is None]
    if not names:
        return ""
    return f'Packages are missing; run: "{sys.executable}" -m pip install {" ".join(names)}'
