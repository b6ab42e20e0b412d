"""How a process of our own uses the cores, and its start and end."""

import atexit
import gc
import os
import sys

_forked_with_torch = False


def _note_fork() -> None:
    global _forked_with_torch
    _forked_with_torch = "torch" in sys.modules


def notice_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def forked_with_torch() -> bool:
    """Tell whether the parent may have started torch's threads, which this process then lacks."""
    return _forked_with_torch


def share_cores_politely() -> None:
    """Call before torch loads. Idle threads that spin for long make a run twice as slow beside any
    other work. GNU's runtime can spin briefly, which is a third faster than not at all."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "passive"
        os.environ.setdefault("GOMP_SPINCOUNT", "20000")


def collect_garbage_rarely() -> None:
    """Loading torch makes a million objects that all stay. Looking through them again and again,
    and once more at the exit, takes a third of a command's time."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
