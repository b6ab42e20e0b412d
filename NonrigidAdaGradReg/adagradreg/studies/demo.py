"""The demo: register the phantom, and save it beside the result."""

from pathlib import Path
from typing import Any

import numpy as np

from adagradreg.api.register import register
from adagradreg.api.result import Result
from adagradreg.files import folders, result_folder
from adagradreg.files.images import write_image
from adagradreg.report.overlay import draw_before_after
from adagradreg.studies.phantom import make_phantom


def run_demo(folder: Path, overwrite: bool, **arguments: Any) -> Result:
    phantom = make_phantom()
    result = register(
        phantom.fixed,
        phantom.moving,
        fixed_landmarks=phantom.fixed_landmarks,
        moving_landmarks=phantom.moving_landmarks,
        **arguments,
    )
    tre = result.tre()
    with folders.staged(folder, overwrite, result_folder.written_in(folder)) as staging:
        draw_before_after(
            staging / result_folder.PICTURE, phantom.fixed, phantom.moving, result.transform, tre
        )
        for role, image, points_lps in [
            ("fixed", phantom.fixed, tre.pairs.fixed_lps),
            ("moving", phantom.moving, tre.pairs.moving_lps),
        ]:
            write_image(image, staging / f"phantom-{role}.nrrd")
            np.savetxt(staging / f"phantom-{role}.txt", points_lps, fmt="%.4f")
        result.write_into(staging)
    return result
