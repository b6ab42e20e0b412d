"""Keeping the caller's torch settings, and a fork of the caller, from changing a result."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from adagradreg.core.errors import RegistrationError
from adagradreg.core.threads import forked_with_torch

_first_process: int | None = None
# The precision is one setting for all threads: the first in sets it, and the last restores it.
_lock, _running, _restoring = threading.Lock(), 0, ExitStack()


@contextmanager
def isolated() -> Iterator[None]:
    """Compute without gradients, in full float32, and with new tensors on the host."""
    _check_process()
    with ExitStack() as stack:
        stack.enter_context(_shared_settings())
        stack.enter_context(torch.inference_mode())
        for kind in ("cpu", "cuda")[: 1 + torch.is_autocast_enabled()]:
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.empty(0).device.type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


def _check_process() -> None:
    """A fork copies no threads, and OpenMP would wait for them for ever."""
    global _first_process
    _first_process = _first_process or os.getpid()
    if _first_process != os.getpid():
        raise RegistrationError(
            "This process was forked from one that has already registered, whose threads it lacks; "
            'use multiprocessing.get_context("spawn"), or adagradreg.batch.'
        )
    if forked_with_torch():
        torch.set_num_threads(1)


@contextmanager
def _shared_settings() -> Iterator[None]:
    global _running
    with _lock:
        if _running == 0:
            _set_full_precision(_restoring)
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if _running == 0:
                _restoring.close()


def _set_full_precision(restoring: ExitStack) -> None:
    restoring.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    # From torch 2.9, each backend has its own setting, and the older getter may raise.
    if not hasattr(torch.backends, "fp32_precision"):
        restoring.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        return
    backends = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    if all(backend.fp32_precision in ("none", "ieee") for backend in backends):
        return
    for backend in backends:
        restoring.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
    # cuBLAS refuses to run if the older setting and the newer one disagree.
    with suppress(RuntimeError):
        if (older := torch.get_float32_matmul_precision()) != "highest":
            restoring.callback(torch.set_float32_matmul_precision, older)
            torch.set_float32_matmul_precision("highest")
    for backend in backends:
        backend.fp32_precision = "ieee"
