"""The Slicer side: nodes, the worker, views and the panel. It never imports torch."""

import sys
from pathlib import Path

# First in line, so that a pip-installed `adagradreg` cannot shadow the bundled one.
_MODULE_FOLDER = str(Path(__file__).parents[1])
if sys.path[:1] != [_MODULE_FOLDER]:
    sys.path.insert(0, _MODULE_FOLDER)
