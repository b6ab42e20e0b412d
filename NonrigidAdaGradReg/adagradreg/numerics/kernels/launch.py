"""Compiling kernels, and running them on torch's share of the cores."""

import functools
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch

# No reordering or fusing: a kernel would round differently fresh than when read from the cache.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"nnan", "ninf", "nsz"},
    "nogil": True,
    "error_model": "numpy",
}
# numba's fallback thread pool aborts the process if two threads enter it at once.
_LOCK = threading.Lock()
_SOURCES_HASH = zlib.crc32(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
)

prange: Any = numba.prange
helper: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(**_OPTIONS)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """numba caches beside the source, or in the user's own cache if that is read-only."""
    # It notices a change to a kernel's own file, but not to its helpers'.
    function.__qualname__ += f"_{_SOURCES_HASH:x}"
    try:
        compiled = numba.njit(parallel=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder for the cache can be written to.
        compiled = numba.njit(parallel=True, **_OPTIONS)(function)

    @functools.wraps(function)
    def launch(*arguments: Any) -> None:
        threads = torch.get_num_threads()
        with _LOCK:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            compiled(*arguments)
        # The two can share one OpenMP runtime, whose thread count numba's start-up resets.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)

    return launch
