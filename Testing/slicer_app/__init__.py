"""As much of Slicer as runs outside its application, for tests and benchmarks.

Real: the scene, nodes, storage, module logics, `slicer.util`, the views' displayable managers
(all from the `slicer-core` wheel), and Qt through PythonQt. Each stand-in names the source that
it mirrors.
"""

import importlib.util
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULE_FILE = ROOT / "NonrigidAdaGradReg" / "NonrigidAdaGradReg.py"
PYTHONQT = runpy.run_path(str(ROOT / "scripts" / "build_pythonqt.py"))["LIBRARY"]


def missing():
    """Return what keeps the application from starting, or nothing."""
    if importlib.util.find_spec("slicer_core") is None:
        return "slicer-core is not installed"
    return "" if PYTHONQT.exists() else "PythonQt is not built; run scripts/build_pythonqt.py"
