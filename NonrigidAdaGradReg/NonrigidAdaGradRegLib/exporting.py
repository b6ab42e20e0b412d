"""Writing the report, the displacement field or the inverse of a transform node."""

import os
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from adagradreg.core.errors import InputError
from adagradreg.core.settings import Settings
from adagradreg.files.folders import check_file
from NonrigidAdaGradRegLib import findings, landmarks, maps, transforms
from NonrigidAdaGradRegLib.job import Request, Steps
from NonrigidAdaGradRegLib.session import Session

FILES = {"report": "report.html", "field": "displacement.nrrd", "inverse": "inverse.h5"}


def export_steps(
    session: Session,
    transform: Any,
    what: str,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    title: str = "",
    fixedLandmarks: Any = None,
    movingLandmarks: Any = None,
) -> Steps[Path]:
    if what not in FILES:
        text = _("'{what}' cannot be exported; use {known}.")
        raise InputError(text.format(what=what, known=", ".join(FILES)))
    path, found = Path(path).absolute(), findings.required(transform)[0]
    check_file(path, overwrite)
    if what != "report":
        described = yield from transforms.describe(transform, found.fixed)
        values = {
            "fixed": found.fixed,
            "moving": found.moving,
            "device": session.device_for(transform),
        }
        yield Request("export", {"what": what, "path": path, "transform": described} | values)
        return path
    live, tre = session.live_tre, None
    live.refresh()
    if fixedLandmarks is None and live.findings is found:
        verdict, tre = live.verdict, live.assessment.tre if live.assessment else None
    else:
        if fixedLandmarks is not None:
            tre = landmarks.measure(fixedLandmarks, movingLandmarks, transform)
        verdict = found.judge(tre, found.record.settings if found.record else Settings(), None)
    parts = {"path": path, "verdict": verdict, "record": found.record, "tre": tre, "title": title}
    yield Request("report", (yield from maps.read_volumes(transform)) | parts)
    return path
