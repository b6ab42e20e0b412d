"""The one list of settings. Flags, forms and the manual's table derive from it."""

import contextlib
import difflib
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from adagradreg.core import catalog
from adagradreg.core.errors import InputError
from adagradreg.core.text import quoted


@dataclass(frozen=True)
class Spec:
    """What an interface needs in order to offer one setting and to check its value."""

    help: str
    choices: Mapping[str, str] = field(default_factory=dict)
    limits: tuple[float, float] | None = None
    unit: str = ""

    def range_text(self) -> str:
        low, high = self.limits or (0, 0)
        return f"{low:,.10g} to {high:,.10g} {self.unit}".strip()

    def describe(self) -> str:
        if self.choices:
            return f"{self.help} " + "; ".join(f"{k}: {v}" for k, v in self.choices.items()) + "."
        if self.limits:
            return f"{self.help} From {self.range_text()}."
        return self.help


def _setting(default: Any, help: str, **spec: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(help, **spec)})


def _choices(entries: Mapping[str, catalog.Entry]) -> dict[str, str]:
    return {name: entry.help for name, entry in entries.items()}


@dataclass(frozen=True)
class Settings:
    """Validated settings. `presets.resolve` builds them from a preset and overrides."""

    preset: str = _setting(
        "general",
        "Starting values: general, lung, aboarab2021, qiao2014, or the path of a TOML file.",
    )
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
        0.5, "The share of each AdaGrad step that is carried into the next.", limits=(0, 0.95)
    )
    delta: float = _setting(
        0.5,
        "How far a level's first step moves the voxels, as their mean plus two SD.",
        limits=(0.01, 10),
        unit="voxels",
    )
    estimator: str = _setting(
        "eta_am",
        "How asgd finds its step size.",
        choices={
            "eta_am": "Qiao's, lowered for sampling noise",
            "am": "Qiao's",
            "original": "Klein's",
            "original_a": "Klein's step size, with Qiao's fixed sigmoid",
        },
    )
    samples: int = _setting(
        0,
        "Random voxels per iteration for msd, ncc, mi and nmi; 0 takes all.",
        limits=(0, 100_000_000),
    )
    seed: int = _setting(0, "Seeds the random samples.", limits=(0, 2**31 - 1))
    steps: tuple[float, ...] = _setting(
        (), "Step sizes, one a level, in place of the automatic ones.", limits=(0, 1_000_000)
    )
    iterations: tuple[float, ...] = _setting(
        (), "Iterations, one number a level, in place of the quality's.", limits=(1, 100_000)
    )
    weights: tuple[float, ...] = _setting(
        (), "Regularizer weights, one a level, in place of the metric's.", limits=(0, 1_000_000)
    )
    recipe: str = _setting(
        "auto",
        "The normalisation and the pyramid.",
        choices={
            "auto": "derived from the images",
            "aboarab2021": "that paper's",
            "qiao2014": "that paper's",
        },
    )
    early_stopping: bool = _setting(True, "Leave a level once the loss has stopped falling.")
    tolerance: float = _setting(
        0.0,
        "The verdict's limit for TRE, surface distance and inverse consistency; "
        "0 takes the largest voxel dimension, as TG-132 does.",
        limits=(0, 100),
        unit="mm",
    )
    dice_tolerance: float = _setting(0.8, "The least Dice that passes.", limits=(0, 1))
    volume_tolerance: float = _setting(
        25.0,
        "The largest change of a structure's volume that passes.",
        limits=(0, 10_000),
        unit="%",
    )
    inverse_consistency: bool = _setting(
        False, "Also register the other way, and measure how far the two disagree."
    )
    landmark_space: str = _setting(
        "auto",
        "What the numbers are in a landmark file that does not say.",
        choices={
            "auto": "LPS millimetres, if the points then lie in the image",
            "lps": "LPS millimetres",
            "ras": "RAS millimetres",
            "index0": "voxel indices from 0",
            "index1": "voxel indices from 1",
        },
    )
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


_FLAGS = {word: n < 3 for n, word in enumerate(("true", "yes", "1", "false", "no", "0"))}
SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in fields(Settings)}
DEFAULTS: dict[str, Any] = {f.name: f.default for f in fields(Settings)}


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in SPECS:
            close = difflib.get_close_matches(name.lower(), SPECS, n=1)
            remedy = f"did you mean '{close[0]}'?" if close else f"use {', '.join(SPECS)}."
            raise InputError(f"There is no setting '{name}'; {remedy}")


def _checked(name: str, value: Any) -> Any:
    spec, default = SPECS[name], DEFAULTS[name]
    if spec.choices:
        if isinstance(value, str) and value.strip().lower() in spec.choices:
            return value.strip().lower()
        wanted = f"one of {', '.join(spec.choices)}"
    elif spec.limits:
        low, high = spec.limits
        is_list, kind = isinstance(default, tuple), int if name == "iterations" else type(default)
        values = list(value) if is_list and isinstance(value, list | tuple) else [value]
        if all(
            _is_number(v) and low <= v <= high and (kind is not int or v == int(v)) for v in values
        ):
            converted = [int(v) if kind is int else float(v) for v in values]
            return tuple(converted) if is_list else converted[0]
        noun = "whole number" if kind is int else "number"
        wanted = f"{f'a list of {noun}s' if is_list else f'a {noun}'} from {spec.range_text()}"
    elif isinstance(value, type(default)):
        return value
    else:
        wanted = "true or false" if isinstance(default, bool) else "text"
    raise InputError(f"{name} cannot be {value!r}; use {wanted}.")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def from_text(name: str, text: str) -> Any:
    """Read a table's cell. What cannot be read stays text, for `Settings` to refuse."""
    default, number = DEFAULTS[name], text.replace("\N{MINUS SIGN}", "-")
    if isinstance(default, bool):
        return _FLAGS.get(text.lower(), text)
    if isinstance(default, tuple):
        # A leading "0," is a decimal comma, as no list begins with nothing.
        return parse_numbers(number.replace(",", ".") if re.match(r"0,\d", text) else number)
    with contextlib.suppress(ValueError):
        return text if isinstance(default, str) else float(number.replace(",", "."))
    return text


def parse_numbers(text: str) -> tuple[float, ...]:
    """Read a per-level list as users type it: "0.01, 4e-3", or nothing for automatic."""
    parts = re.sub(r"[][(),;]", " ", text).split()
    try:
        return () if [part.lower() for part in parts] == ["auto"] else tuple(map(float, parts))
    except ValueError:
        raise InputError(
            f"{quoted(text)} is not a list of numbers; write it like 0.5,0.25."
        ) from None
