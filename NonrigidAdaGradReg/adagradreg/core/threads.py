"""How a process of our own uses the cores, and its start and end."""

import atexit
import gc
import os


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
