"""The command line's arguments. This imports nothing heavy, so that `--help` is quick."""

import argparse
from collections.abc import Sequence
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
    for command in (register, demo, compare):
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


def _add_sources(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group(
        "optional inputs",
        "A region is a label map, a .seg.nrrd or an ROI's .mrk.json. "
        "FILE#NAME takes one label or segment.",
    )
    for name, text in SOURCES.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=Path, metavar="FILE", help=text)


def _add_extras(command: argparse.ArgumentParser) -> None:
    for name, file in EXTRAS.items():
        command.add_argument(
            f"--save-{name}", action="append_const", const=name, dest="also", help=f"add {file}"
        )
    command.add_argument(
        "--title", default="", metavar="TEXT", help="head the report with this, such as a name"
    )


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
    apply.add_argument(
        "--kind", choices=KINDS, default=KINDS[0], type=str.lower, help="what an image holds"
    )


def _add_settings(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("settings")
    for name, spec in SPECS.items():
        default = DEFAULTS[name]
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
