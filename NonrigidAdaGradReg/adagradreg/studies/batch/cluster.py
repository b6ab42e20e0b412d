"""Workers of a Dask cluster, which must see the same files under the same paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from adagradreg.core.errors import InputError
from adagradreg.studies.batch.one_case import run_case

_CONNECT_S = 15


@contextmanager
def submitter(address: str, extras: list[str]) -> Iterator[Any]:
    """Yield a function from a case to the future of its outcome."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask; run: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at '{address}'; check the address.") from None
    with client:
        yield partial(client.get_executor(pure=False).submit, partial(run_case, extras=extras))
