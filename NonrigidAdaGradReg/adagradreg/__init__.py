"""Fast deformable registration of medical images."""

import importlib
from typing import TYPE_CHECKING, Any

from adagradreg.core.errors import AdaGradRegError, Cancelled, InputError, RegistrationError
from adagradreg.core.progress import Progress
from adagradreg.core.threads import notice_forks

if TYPE_CHECKING:
    from adagradreg.api.checking import check
    from adagradreg.api.inputs import read_landmarks
    from adagradreg.api.register import register
    from adagradreg.api.result import Result, load
    from adagradreg.studies.batch import batch
    from adagradreg.studies.compare import compare
    from adagradreg.studies.sequence import sequence

__version__ = "0.3.0"
__all__ = [
    "AdaGradRegError",
    "Cancelled",
    "InputError",
    "Progress",
    "RegistrationError",
    "Result",
    "batch",
    "check",
    "compare",
    "load",
    "read_landmarks",
    "register",
    "sequence",
]

# These need numpy and SimpleITK, which `--help` should not wait for.
_LAZY = {
    "batch": "studies.batch",
    "sequence": "studies.sequence",
    "check": "api.checking",
    "compare": "studies.compare",
    "register": "api.register",
    "Result": "api.result",
    "load": "api.result",
    "read_landmarks": "api.inputs",
}

notice_forks()


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
