"""The script that Slicer's Python runs as the worker."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Not through PYTHONPATH, which Slicer's launcher extends from the front.
    sys.path[0] = str(Path(__file__).parents[1])

    from adagradreg.worker import main

    main(sys.argv[1] if sys.argv[1:] else "cpu")
