"""The `adagradreg` command."""

import signal
import sys
from collections.abc import Callable, Sequence

from adagradreg.cli.arguments import parse
from adagradreg.core.errors import AdaGradRegError, InputError
from adagradreg.core.names import EXIT_BAD_INPUT, EXIT_FAILED
from adagradreg.core.requirements import missing_packages
from adagradreg.core.threads import collect_garbage_rarely, share_cores_politely


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> int:
    arguments = parse(argv)
    for_cluster = ["distributed"] if getattr(arguments, "scheduler", None) else []
    if problem := missing_packages(arguments.command, "tqdm", *for_cluster):
        raise InputError(problem)

    from adagradreg.cli.commands import COMMANDS

    return COMMANDS[arguments.command](arguments)


def guarded(command: Callable[[], int]) -> int:
    """Turn what can go wrong into one sentence and an exit status."""
    share_cores_politely()
    collect_garbage_rarely()
    # As after Ctrl-C, so that no half-written file stays.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command()
    except AdaGradRegError as error:
        print(f"adagradreg: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED
    except MemoryError:
        print("adagradreg: Out of memory; crop the images, or use quality fast.", file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        print("adagradreg: Interrupted.", file=sys.stderr)
        return EXIT_FAILED
