"""How a process of our own uses the cores, and its start and end."""

import atexit
import gc
import os


def share_cores_politely() -> None:
    """Call before torch loads. Spinning threads are a sixth faster on an idle machine, but twice
    as slow or worse beside any other work."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def collect_garbage_rarely() -> None:
    """Loading torch makes a million objects that all stay. Looking through them again and again,
    and once more at the exit, takes a third of a command's time."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
