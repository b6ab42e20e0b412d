"""The one list of settings. Flags, forms and the manual's table derive from it."""

import difflib
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from adagradreg.core import catalog
from adagradreg.core.errors import InputError


@dataclass(frozen=True)
class Spec:
    """What an interface needs in order to offer one setting and to check its value."""

    help: str
    choices: Mapping[str, str] = field(default_factory=dict)
    limits: tuple[float, float] | None = None
    unit: str = ""

    def describe(self) -> str:
        if self.choices:
            return f"{self.help} " + "; ".join(f"{k}: {v}" for k, v in self.choices.items()) + "."
        if self.limits:
            return (
                f"{self.help} From {self.limits[0]:g} to {self.limits[1]:g} {self.unit}".strip()
                + "."
            )
        return self.help


def _setting(default: Any, help: str, **spec: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(help, **spec)})


def _choices(entries: Mapping[str, catalog.Entry]) -> dict[str, str]:
    return {name: entry.help for name, entry in entries.items()}


@dataclass(frozen=True)
class Settings:
    """Validated settings. `presets.resolve` builds them from a preset and overrides."""

    preset: str = _setting("general", "Starting values: general, lung, or the path of a TOML file.")
    quality: str = _setting(
        "standard",
        "How much detail to resolve.",
        choices={
            "standard": "right for most work",
            "fast": "half the resolution",
            "fine": "more voxels, knots and iterations",
        },
    )
    optimizer: str = _setting("adagrad", "The update rule.", choices=_choices(catalog.OPTIMIZERS))
    stage: str = _setting(
        "deformable",
        "The last stage to run.",
        choices={
            "deformable": "a B-spline after the linear stage",
            "affine": "shift, turn, scale and shear",
            "rigid": "shift and turn",
        },
    )
    stiffness: float = _setting(
        1.0,
        "Multiplies the regularizer's weight: higher gives a smoother deformation.",
        limits=(0.01, 100),
    )
    metric: str = _setting(
        "auto",
        "How the images are compared.",
        choices={"auto": "chosen from the images"} | _choices(catalog.METRICS),
    )
    regularizer: str = _setting(
        "tv", "How roughness is penalised.", choices=_choices(catalog.REGULARIZERS)
    )
    window_low: float = _setting(
        -1000.0, "CT values below this count as equal.", limits=(-1100, 3000), unit="HU"
    )
    window_high: float = _setting(
        300.0, "CT values above this count as equal.", limits=(-1100, 3000), unit="HU"
    )
    momentum: float = _setting(
        0.5, "The share of each step that is carried into the next.", limits=(0, 0.95)
    )
    early_stopping: bool = _setting(True, "Leave a level once the loss has stopped falling.")
    device: str = _setting(
        "auto",
        "Where to compute.",
        choices={"auto": "a working GPU, else the CPU", "cpu": "the CPU", "cuda": "an NVIDIA GPU"},
    )

    def __post_init__(self) -> None:
        for name in SPECS:
            object.__setattr__(self, name, _checked(name, getattr(self, name)))
        if self.window_low >= self.window_high:
            raise InputError(
                f"window_low ({self.window_low:g}) must be below window_high "
                f"({self.window_high:g}); change one of them."
            )


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in fields(Settings)}
DEFAULTS: dict[str, Any] = {f.name: f.default for f in fields(Settings)}


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in SPECS:
            close = difflib.get_close_matches(name.lower(), SPECS, n=1)
            remedy = f"did you mean '{close[0]}'?" if close else f"use {', '.join(SPECS)}."
            raise InputError(f"There is no setting '{name}'; {remedy}")


def _checked(name: str, value: Any) -> Any:
    spec = SPECS[name]
    if spec.choices:
        if isinstance(value, str) and value.strip().lower() in spec.choices:
            return value.strip().lower()
        wanted = f"one of {', '.join(spec.choices)}"
    elif spec.limits:
        low, high = spec.limits
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and low <= value <= high:
            return float(value)
        wanted = f"a number from {low:g} to {high:g}"
    elif isinstance(value, type(DEFAULTS[name])):
        return value
    else:
        wanted = "true or false" if isinstance(DEFAULTS[name], bool) else "text"
    raise InputError(f"{name} cannot be {value!r}; use {wanted}.")
