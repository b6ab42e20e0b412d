"""Run any `adagradreg` command from Slicer, which then exits with that command's status:

Slicer --no-splash --no-main-window --python-script run_command.py -- register FIXED MOVING -o OUT
"""

import shutil
import subprocess
import sys
from pathlib import Path

# In a process of its own: torch stays out of Slicer, and nothing can open a dialog.
_COMMAND = "import sys; sys.path[0] = sys.argv.pop(1); import adagradreg.__main__"

if __name__ == "__main__":
    script, *arguments = sys.argv
    python, engine = (
        shutil.which("PythonSlicer") or sys.executable,
        Path(script).resolve().parents[1],
    )
    arguments = arguments[arguments[:1] == ["--"] :]
    try:
        status = subprocess.call(
            [python, "-c", _COMMAND, engine, *arguments], stdin=subprocess.DEVNULL
        )
    except (OSError, KeyboardInterrupt) as error:
        # Unhandled, it would leave Slicer running with no window.
        print(f"adagradreg: {error or 'Interrupted.'}", file=sys.stderr)
        status = 1
    sys.exit(status if status >= 0 else 1)
