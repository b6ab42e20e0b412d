#!/usr/bin/env python-real
"""The scripted CLI module. Its XML comes from `python NonrigidAdaGradRegCLI.py --xml`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    above = Path(__file__).resolve().parents[1:3]
    # A checkout, then a built extension, whose build tree may have a folder per configuration.
    places = [above[0], *(folder / "qt-scripted-modules" for folder in above)]
    found = [str(place) for place in places if (place / "adagradreg").is_dir()]
    if not found:
        sys.exit("The engine is missing; install the whole NonrigidAdaGradReg extension.")
    sys.path[0] = found[0]

    from adagradreg.cli.slicer_module import main

    sys.exit(main(sys.argv[1:]))
