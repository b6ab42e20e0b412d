"""Fast deformable registration of medical images."""

import importlib
from typing import TYPE_CHECKING, Any

from adagradreg.core.errors import AdaGradRegError, Cancelled, InputError, RegistrationError
from adagradreg.core.progress import Progress

if TYPE_CHECKING:
    from adagradreg.api.checking import check
    from adagradreg.api.register import register
    from adagradreg.api.result import Result, load
    from adagradreg.files.landmarks import read_landmarks
    from adagradreg.studies.compare import compare

__version__ = "0.2.0"
__all__ = [
    "AdaGradRegError",
    "Cancelled",
    "InputError",
    "Progress",
    "RegistrationError",
    "Result",
    "check",
    "compare",
    "load",
    "read_landmarks",
    "register",
]

# These need numpy and SimpleITK, which `--help` should not wait for.
_LAZY = {
    "check": "api.checking",
    "compare": "studies.compare",
    "register": "api.register",
    "Result": "api.result",
    "load": "api.result",
    "read_landmarks": "files.landmarks",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
