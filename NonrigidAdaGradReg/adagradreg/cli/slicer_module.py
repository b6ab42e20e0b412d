"""What Slicer's scripted CLI module does with the files that it is given."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import adagradreg
from adagradreg.cli import guarded
from adagradreg.core.errors import InputError
from adagradreg.core.names import EXIT_VERDICT_FAIL
from adagradreg.core.progress import Progress
from adagradreg.core.requirements import missing_packages
from adagradreg.core.settings import SPECS, from_text
from adagradreg.core.slicer_description import FROM_PRESET, INPUTS, OUTPUTS, description


def main(argv: list[str]) -> int:
    if argv == ["--xml"]:
        print(description(adagradreg.__version__), end="")
        return 0
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in (*INPUTS, *OUTPUTS, *SPECS, "placements", "returnparameterfile"):
        parser.add_argument(f"--{name}")
    given = vars(parser.parse_args(argv))
    return guarded(lambda: _run({k: v for k, v in given.items() if v not in (None, FROM_PRESET)}))


def _run(given: dict[str, str]) -> int:
    if problem := missing_packages("register"):
        raise InputError(problem)
    if not {"fixedVolume", "movingVolume"} <= given.keys():
        raise InputError("A volume is missing; choose a fixed and a moving one.")
    if not OUTPUTS.keys() & given.keys():
        raise InputError("There is no output; choose a transform, a volume or a table.")
    if "outputTable" in given and "fixedLandmarks" not in given:
        raise InputError("The table needs landmarks; choose both lists, or no table.")
    if given.get("placements", "unknown") == "unknown":
        raise InputError(
            "Slicer passes no parent transforms to a CLI module, and the main module, which would, "
            "is not loaded; load it. Outside Slicer, use the adagradreg command."
        )

    from adagradreg.api.register import register
    from adagradreg.files import result_folder
    from adagradreg.files.images import write_image
    from adagradreg.files.transforms import write_transform

    placements = json.loads(given["placements"])
    inputs = {
        keyword: _placed(given[name], name, tag, placements.get(name))
        for name, (keyword, tag, _) in INPUTS.items()
        if name in given
    }
    settings = {name: from_text(name, given[name]) for name in SPECS if name in given}
    print("<filter-start><filter-name>Registration</filter-name></filter-start>", flush=True)
    result = register(progress=_show, **inputs, **settings)
    verdict = result.verdict
    if verdict.status == "fail":
        print(f"Verdict: {verdict}", file=sys.stderr)
        return EXIT_VERDICT_FAIL
    if "outputTransform" in given:
        write_transform(result.transform, Path(given["outputTransform"]))
    if "outputVolume" in given:
        write_image(result.warped, Path(given["outputVolume"]))
    if "outputTable" in given:
        result_folder.write_tre(Path(given["outputTable"]), result.tre(), verdict)
    if "returnparameterfile" in given:
        reasons = " ".join(" ".join(reason.text for reason in verdict.findings()).split())
        text = f"verdict = {verdict.status}\nreasons = {reasons}\n"
        Path(given["returnparameterfile"]).write_text(text, encoding="utf-8")
    print("<filter-end><filter-name>Registration</filter-name></filter-end>", flush=True)
    return 0


def _show(progress: Progress) -> None:
    print(f"<filter-progress>{progress.fraction}</filter-progress>", flush=True)


def _placed(path: str, name: str, tag: str, parent_lps: list[list[float]] | str | None) -> Any:
    """Return an input where the views show it."""
    import numpy as np

    from adagradreg.core.geometry import Grid, transformed
    from adagradreg.files.images import as_image
    from adagradreg.files.landmarks import as_landmarks

    if parent_lps is None:
        return path
    if isinstance(parent_lps, str) or tag == "transform":
        raise InputError(
            f"{name} is under a transform that a CLI module cannot apply; harden that, or use the "
            "module Nonrigid AdaGrad Registration."
        )
    if tag == "pointfile":
        points = as_landmarks(path, name)
        return replace(points, points_lps=transformed(np.array(parent_lps), points.points_lps))
    image = as_image(path, name)
    index_to_lps = parent_lps @ Grid.of(image).array_index_to_lps
    return Grid.from_matrix(index_to_lps, image.GetSize()[::-1]).place(image)
