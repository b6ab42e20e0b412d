"""How a process of our own uses the cores."""

import os


def share_cores_politely() -> None:
    """Call before torch loads. Spinning threads are a sixth faster on an idle machine, but twice
    as slow or worse beside any other work."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
