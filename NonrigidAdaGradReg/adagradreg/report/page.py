"""The report: one HTML file that needs no other."""

import base64
import functools
import io
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import SimpleITK as sitk
from PIL import Image

from adagradreg.core import colours
from adagradreg.core.evidence import Evidence
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.record import Record
from adagradreg.core.text import place_text, vector_text
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Verdict
from adagradreg.files.images import image_on
from adagradreg.report import charts
from adagradreg.report.planes import Brightness, overlaid, planes_through

_MOST_ROWS = 500


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "place": place_text, "vector": vector_text}
    environment.globals |= {
        "status_colours": colours.STATUS_COLOURS,
        "chart_size": (charts.WIDTH, charts.HEIGHT),
    }
    return environment


def render(
    verdict: Verdict,
    record: Record | None,
    tre: Tre | None,
    images: tuple[sitk.Image, sitk.Image, sitk.Transform] | None,
    title: str,
) -> str:
    """`images` are the fixed image, the moving image and the transform."""
    plots, rows = [], []
    if tre is not None:
        plots.append(_error_chart(tre))
        notes, worst = tre.notes(verdict.suspect_landmarks), np.argsort(-tre.after.distances)
        errors = tre.before.distances, tre.after.distances
        rows = [(tre.pairs.names[i], errors[0][i], errors[1][i], notes[i]) for i in worst]
    if record is not None and record.history:
        plots.append(_loss_chart(record))
    return (
        templates()
        .get_template("page.html")
        .render(
            title=title,
            verdict=verdict,
            evidence=verdict.evidence,
            record=record,
            settings=asdict(record.settings) if record else {},
            tre=tre,
            rows=rows[:_MOST_ROWS],
            plots=plots,
            pictures=images and _pictures(verdict, *images),
        )
    )


def _figure(value: float | None, decimals: int = 2) -> str:
    return "" if value is None or value != value else f"{value:z.{decimals}f}"


def _error_chart(tre: Tre) -> charts.Chart:
    share = np.repeat(np.linspace(0, 100, len(tre.pairs.names) + 1), 2)[1:-1]
    series = [
        (label, np.repeat(np.sort(errors.distances), 2), share)
        for label, errors in (("after", tre.after), ("before", tre.before))
    ]
    return charts.chart("Landmarks within an error", "Error (mm)", "Landmarks (%)", series)


def _loss_chart(record: Record) -> charts.Chart:
    series, done = [], 0
    for level in record.history:
        series.append(("", done + np.arange(len(level.losses)), np.array(level.losses)))
        done += len(level.losses)
    return charts.chart("Convergence, a colour for each level", "Iteration", "Loss", series)


def _pictures(
    verdict: Verdict, fixed: sitk.Image, moving: sitk.Image, transform: sitk.Transform
) -> dict[str, Any]:
    grid, evidence = Grid.of(fixed), verdict.evidence
    places = [r.place_lps for r in verdict.reasons if r.place_lps is not None]
    found = [place for place in places if grid.contains(np.array([place]))[0]]
    place_lps = np.array(found[0]) if found else _richest_place(evidence, grid)
    planes, own, other = planes_through(place_lps, grid), Brightness(fixed), Brightness(moving)
    greys = [own.on(plane) for plane in planes]
    rows: list[dict[str, Any]] = []
    for name, through in (("Before", None), ("After", transform)):
        cuts = [overlaid(g, other.on(p, through)) for g, p in zip(greys, planes, strict=True)]
        rows.append({"name": name, "sources": list(map(_as_source, cuts)), "scale": None})
    if evidence is not None:
        ratios = image_on(evidence.maps.grid, np.exp(evidence.maps["log_jacobian"]))
        for name, values, scale, outside, interpolator in [
            (
                "Doubt: the shift in mm that would match better. Blue-grey is unknown",
                image_on(evidence.maps.grid, evidence.maps["doubt_mm"]),
                colours.doubt_scale(evidence.voxel_mm),
                np.nan,
                sitk.sitkNearestNeighbor,
            ),
            ("Jacobian of the deformation", ratios, colours.JACOBIAN_SCALE, 1, sitk.sitkLinear),
        ]:
            tints = [scale.rgba(p.cut(values, None, outside, interpolator)) for p in planes]
            sources = [_as_source(_tinted(*both)) for both in zip(greys, tints, strict=True)]
            rows.append({"name": name, "sources": sources, "scale": scale})
    return {"planes": planes, "rows": rows, "place": place_lps, "at_finding": bool(found)}


def _richest_place(evidence: Evidence | None, fixed: Grid) -> Array:
    """Return where the planes cut through the most detail that both images show."""
    known = None if evidence is None else np.isfinite(evidence.maps["doubt_mm"])
    if evidence is None or known is None or not known.any():
        return np.asarray(fixed.corners_lps().mean(axis=0))
    counts = sum(known.sum(axis=others, keepdims=True) for others in ((1, 2), (0, 2), (0, 1)))
    return np.asarray(evidence.maps.grid.points_lps()[np.argmax(counts)])


def _tinted(grey: Array, rgba: Array) -> Array:
    return np.asarray(grey[..., None] * (1 - rgba[..., 3:]) + rgba[..., :3] * rgba[..., 3:])


def _as_source(rgb: Array) -> str:
    data = io.BytesIO()
    Image.fromarray((rgb * 255).round().astype(np.uint8)).save(data, "PNG", compress_level=2)
    return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"
