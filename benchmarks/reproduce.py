"""Write docs/reproduction.md, which sets our figures beside those of the two papers."""

import os
import platform
import sys
from pathlib import Path

import torch

import aboarab
import qiao
from cases import DATA

PAGE = Path(__file__).parents[1] / "docs" / "reproduction.md"


def main() -> None:
    if not DATA.is_dir():
        sys.exit(f"There is no folder {DATA}; set ADAGRADREG_DATA (see docs/benchmarks.md).")
    pictures = PAGE.with_suffix("")
    pictures.mkdir(exist_ok=True)
    parts = [
        "# The two papers, reproduced",
        "`python scripts/run.py reproduce` writes this page, in about ten minutes. This run was on "
        f"{os.cpu_count()} CPU cores ({platform.machine()}, {platform.system()}) with torch "
        f"{torch.__version__}. [Benchmarks](benchmarks.md#data) lists the data; p is from a "
        "two-sided Wilcoxon signed-rank test over the cases.",
        aboarab.section(pictures),
        qiao.section(pictures),
    ]
    PAGE.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
