"""The command line's arguments. This imports nothing heavy, so that `--help` is quick."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import adagradreg
from adagradreg.core.errors import InputError
from adagradreg.core.names import EXTRAS, KINDS, SIDES, SOURCES
from adagradreg.core.settings import DEFAULTS, SPECS, parse_numbers


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A new setting would make a script's abbreviation ambiguous.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see '{self.prog} --help'.")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="adagradreg", description=adagradreg.__doc__)
    parser.add_argument("--version", action="version", version=adagradreg.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    register = _add_command(commands, "register", "Align a moving image to a fixed image.")
    for role in ("fixed", "moving"):
        register.add_argument(
            role,
            type=Path,
            metavar=role.upper(),
            help=f"the {role} volume: a file or a DICOM folder",
        )
    _add_sources(register)
    _add_extras(register)
    _add_apply(commands)
    demo = _add_command(commands, "demo", "Register a generated phantom, and draw the result.")
    compare = _add_command(commands, "compare", "Run several methods on the same pairs.")
    compare.add_argument(
        "images", nargs="+", type=Path, metavar="FIXED MOVING", help="one pair or several"
    )
    for role in ("fixed", "moving"):
        compare.add_argument(
            f"--{role}-landmarks",
            nargs="+",
            action="extend",
            type=Path,
            metavar="FILE",
            help="one for each pair",
        )
    for plural in ("optimizers", "metrics", "estimators"):
        compare.add_argument(
            f"--{plural}",
            nargs="+",
            metavar="NAME",
            help=f"the {plural} to compare; the first is the reference",
        )
    for command in (register, demo, compare, _add_sequence(commands), _add_batch(commands)):
        _add_settings(command)
    return parser.parse_args(argv)


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the settings that the user gave; the preset supplies the others."""
    return {name: value for name, value in vars(arguments).items() if name in SPECS}


def sources_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in SOURCES}


def _add_command(
    commands: Any, name: str, summary: str, output: str = "the result folder"
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output)
    command.add_argument("--overwrite", action="store_true", help="replace a result that is there")
    command.add_argument("--quiet", action="store_true", help="print nothing but errors")
    return command


def _add_sequence(commands: Any) -> argparse.ArgumentParser:
    command = _add_command(commands, "sequence", "Register every phase to one reference.")
    text = "the phases in order, or a 4D file, a .seq.nrrd or a DICOM folder"
    command.add_argument("phases", nargs="+", type=Path, metavar="IMAGE", help=text)
    text = "a phase's number from 0 or its name, such as 50%%, or another volume; default: 0"
    command.add_argument("--reference", default=0, metavar="PHASE", help=text)
    command.add_argument("--landmarks", nargs="+", type=Path, metavar="FILE", help="one a phase")
    for flag, text in [
        ("--reference-landmarks", "points to follow through the phases"),
        ("--contour", "a region of the reference to carry to every phase, and unite"),
    ]:
        command.add_argument(flag, type=Path, metavar="FILE", help=text)
    _add_sources(command, ["focus", "fixed_mask", "moving_mask", "initial", "rigid"])
    _add_extras(command)
    return command


def _add_batch(commands: Any) -> argparse.ArgumentParser:
    command = _add_command(commands, "batch", "Register a list of cases, or go on with one.")
    text = "a table with the columns id, fixed and moving"
    command.add_argument("cases", type=Path, metavar="CASES", help=text)
    text = "local processes; default: as cores, memory and GPUs allow"
    command.add_argument("--workers", type=int, metavar="NUMBER", help=text)
    command.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _add_extras(command, with_title=False)
    return command


def _add_sources(command: argparse.ArgumentParser, names: Iterable[str] = SOURCES) -> None:
    group = command.add_argument_group(
        "optional inputs",
        "A region is a label map, a .seg.nrrd or an ROI's .mrk.json. "
        "FILE#NAME takes one label or segment.",
    )
    for name in names:
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=Path, metavar="FILE", help=SOURCES[name])


def _add_extras(command: argparse.ArgumentParser, with_title: bool = True) -> None:
    for name, file in EXTRAS.items():
        command.add_argument(
            f"--save-{name}", action="append_const", const=name, dest="also", help=f"add {file}"
        )
    if with_title:
        text = "head the report with this, such as a name"
        command.add_argument("--title", default="", metavar="TEXT", help=text)


def _add_apply(commands: Any) -> None:
    summary = "Carry an image, dose, label map, segmentation, model or points through a result."
    apply = _add_command(commands, "apply", summary, "the file to write")
    apply.add_argument("result", type=Path, metavar="RESULT", help="a result folder")
    apply.add_argument("input", type=Path, metavar="INPUT", help="what to carry")
    apply.add_argument(
        "--to", choices=SIDES, default=SIDES[0], type=str.lower, help="the image to carry it to"
    )
    apply.add_argument(
        "--grid", metavar="FILE", help="take this image's grid, or with 'input' the input's own"
    )
    _add_settings(apply, ["landmark_space"])
    apply.add_argument(
        "--kind", choices=KINDS, default=KINDS[0], type=str.lower, help="what an image holds"
    )


def _add_settings(command: argparse.ArgumentParser, names: Iterable[str] = SPECS) -> None:
    group = command.add_argument_group("settings")
    for name in names:
        spec, default = SPECS[name], DEFAULTS[name]
        kind: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction}
            if isinstance(default, bool)
            else {"type": type(default), "metavar": "NUMBER" if spec.limits else "NAME"}
        )
        if isinstance(default, tuple):
            kind, default = {"type": parse_numbers, "metavar": "N,N,..."}, "auto"
        text = f"{spec.describe()} Default: {default}.".replace("%", "%%")
        group.add_argument(
            f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, help=text, **kind
        )
