"""The `adagradreg` command."""

import sys
from collections.abc import Sequence

from adagradreg.cli.arguments import parse
from adagradreg.core.errors import AdaGradRegError, InputError
from adagradreg.core.threads import share_cores_politely

EXIT_FAILED, EXIT_BAD_INPUT = 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    share_cores_politely()
    try:
        arguments = parse(argv)

        from adagradreg.cli.commands import COMMANDS

        return COMMANDS[arguments.command](arguments)
    except AdaGradRegError as error:
        print(f"adagradreg: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED
    except KeyboardInterrupt:
        print("adagradreg: Interrupted.", file=sys.stderr)
        return EXIT_FAILED
