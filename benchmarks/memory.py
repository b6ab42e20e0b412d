"""Time and peak memory of one registration, in a process of its own. Linux only."""

import subprocess
import sys
from pathlib import Path


def measure_process(fixed: Path, moving: Path, **settings: object) -> tuple[float, float]:
    """Return the registration's seconds, and the process's peak GB with torch and the warp."""
    paths = str(fixed), str(moving)
    code = (
        "import adagradreg;"
        f"result = adagradreg.register(*{paths!r}, device='cpu', **{settings!r});"
        "result.warped; print(result.record.seconds['total']);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    seconds, kilobytes = subprocess.check_output([sys.executable, "-c", code]).split()
    return float(seconds), int(kilobytes) * 1024 / 1e9
