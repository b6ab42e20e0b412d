"""What the worker does for each kind of request. Values come and go as `core.parcels`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from adagradreg.api.carrying import Carrier, check_arrived, check_meets
from adagradreg.api.checking import evidence_for
from adagradreg.api.inputs import Inputs, Sources
from adagradreg.api.register import register_inputs
from adagradreg.api.result import Result
from adagradreg.core import presets
from adagradreg.core.errors import RegistrationError
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.intensities import grey
from adagradreg.core.parcels import Layer, Motion, Voxels
from adagradreg.core.progress import Monitor
from adagradreg.core.record import Record
from adagradreg.core.structures import Structure
from adagradreg.core.transforms import compose, decompose
from adagradreg.files.folders import staged_file
from adagradreg.files.images import image_on, write_image
from adagradreg.files.structures import labelled
from adagradreg.files.transforms import as_transform, write_transform
from adagradreg.report import blends

Values = dict[str, Any]


def _image(voxels: Voxels) -> sitk.Image:
    return image_on(voxels.grid, voxels.array)


def _voxels(image: sitk.Image) -> Voxels:
    return Voxels(sitk.GetArrayFromImage(image), Grid.of(image))


def _transform(parcel: Motion | Voxels, domain_lps: Array) -> sitk.Transform:
    """Return what Slicer's node does among these points of the fixed space."""
    from adagradreg.registration.fit_bspline import extend_bspline

    if isinstance(parcel, Motion):
        return extend_bspline(parcel, domain_lps)
    return as_transform(_image(parcel), "field", parcel.grid)


def _over(parcel: Motion | Voxels, fixed: Grid) -> sitk.Transform:
    return _transform(parcel, fixed.corners_lps(of_centres=True))


def _structures(layers: list[Layer], role: str) -> list[Structure]:
    return [
        found if layer.names is None else replace(found, name=layer.names[found.value or 0])
        for layer in layers
        for found in labelled(layer.labels.array, layer.labels.grid, role)
        if layer.names is None or found.value in layer.names
    ]


def _unpack(sources: Values, fixed: Grid) -> None:
    for name, value in sources.items():
        if isinstance(value, list):
            sources[name] = _structures(value, name.replace("_", " "))
        elif isinstance(value, Motion | Voxels):
            sources[name] = _over(value, fixed)


def _inputs(fixed: Voxels, moving: Voxels, sources: Values) -> Inputs:
    _unpack(sources, fixed.grid)
    earlier_guides = sources.pop("earlier_guides", None)
    return Inputs.read(_image(fixed), _image(moving), Sources(**sources), "lps").guided_by(
        earlier_guides
    )


def _register(monitor: Monitor, settings: Values, warp: bool, **inputs: Any) -> Values:
    result = register_inputs(_inputs(**inputs), presets.resolve(**settings), monitor)
    return _packed(result, warp)


def _sequence(
    monitor: Monitor,
    fixed: Voxels,
    phases: list[Voxels],
    lists: Values,
    sources: Values,
    settings: Values,
    warp: bool,
) -> Values:
    from adagradreg.studies.sequence import sequence

    _unpack(sources, fixed.grid)
    sources.pop("earlier_guides", None)
    hooks: Values = {"progress": lambda at: monitor.report(at.fraction, at.message)}
    found = sequence(
        list(map(_image, phases)), _image(fixed), **lists, **sources, **hooks, **settings
    )
    values: Values = {
        "phases": [_packed(result, warp) for result in found.results],
        "tres": found.tres(),
        "verdicts": [result.verdict for result in found.results],
        "trajectories_lps": found.trajectories_lps,
        "structures": [structure.name for structure in found.structures],
    }
    if found.structures:
        values["contours"] = [_voxels(found.contour(n)) for n in range(len(phases))]
        values["itv"] = _voxels(found.itv())
    return values


def _case(_: Monitor, **arguments: Any) -> Values:
    from adagradreg.studies.batch.one_case import run_case

    return {"outcome": run_case(**arguments)}


def _packed(result: Result, warp: bool) -> Values:
    return {
        "motion": decompose(result.transform),
        "record": result.record,
        "evidence": result.evidence,
        "guides": result.guides,
        "warped": _voxels(result.warped) if warp else None,
    }


def _warp(_: Monitor, motion: Motion, record: Record, moving: Voxels) -> Values:
    return {"warped": _voxels(Result(compose(*motion), record, None, moving=_image(moving)).warped)}


def _check(
    monitor: Monitor,
    transform: Motion | Voxels,
    settings: Values,
    fixed: Voxels,
    moving: Voxels,
    sources: Values,
) -> Values:
    _unpack(sources, fixed.grid)
    images, given = (_image(fixed), _image(moving)), _over(transform, fixed.grid)
    inputs, given = Inputs.read_to_check(*images, given, Sources(**sources), "lps")
    return {"evidence": evidence_for(given, inputs, presets.resolve(**settings), monitor)}


def _carry(
    monitor: Monitor,
    motion: Motion,
    things: list[Voxels | Array],
    to: str,
    grid: Grid,
    scan: Grid | None,
    kind: str,
    may_fold: bool,
    device: str,
) -> Values:
    """The things lie on `scan`, if that is known, and go to `grid`."""
    places = [thing.grid if isinstance(thing, Voxels) else thing for thing in things]
    if scan is not None:
        check_meets(scan, places, to)
    carried, images = list[Any](), []
    for thing, place in zip(things, places, strict=True):
        monitor.check()
        on_fixed = grid if to == "fixed" else place
        if isinstance(on_fixed, Grid):
            transform = _over(motion, on_fixed)
            if may_fold and isinstance(thing, Voxels) == (to == "moving"):
                _check_invertible(transform, on_fixed, device)
        else:
            transform = _transform(motion, on_fixed[np.isfinite(on_fixed).all(axis=1)])
        carrier = Carrier(transform, grid, grid, device)
        if isinstance(thing, Voxels):
            images.append(carrier.resample(_image(thing), to, grid, kind))
            carried.append(_voxels(images[-1].thing))
        else:
            carried.append(carrier.points(thing, to))
    check_arrived(images, to)
    return {"things": carried}


def _check_invertible(transform: sitk.Transform, fixed: Grid, device: str) -> None:
    from adagradreg.quality.folds import jacobian_as_given

    jacobian = jacobian_as_given(device, transform, fixed, None)
    if jacobian.min <= 0 <= jacobian.max:
        raise RegistrationError(
            "The transform folds, so it has no inverse; register the other way round."
        )


def _jacobian(_: Monitor, transform: Motion | Voxels, grid: Grid, device: str) -> Values:
    from adagradreg.registration.fields import jacobian_map

    return {"map": _voxels(jacobian_map(device, _over(transform, grid), grid))}


def _blend(
    _: Monitor, name: str, transform: Motion | Voxels, fixed: Voxels, moving: Voxels, device: str
) -> Values:
    carrier = Carrier(_over(transform, fixed.grid), fixed.grid, moving.grid, device)
    warped = _voxels(carrier.resample(_image(moving), "fixed", fixed.grid, "image").thing).array
    matched, window = blends.matched(warped, moving.array, fixed.array)
    blend = (
        grey(fixed.array) - matched if name == "difference" else blends.checkered(fixed, matched)
    )
    return {"map": Voxels(blend, fixed.grid), "window": window}


def _report(
    _: Monitor, path: Path, transform: Motion | Voxels, fixed: Voxels, moving: Voxels, **parts: Any
) -> Values:
    from adagradreg.report.page import render

    page = render(images=(_image(fixed), _image(moving), _over(transform, fixed.grid)), **parts)
    with staged_file(path, overwrite=True) as staging:
        staging.write_text(page, encoding="utf-8")
    return {}


def _export(
    _: Monitor,
    what: str,
    path: Path,
    transform: Motion | Voxels,
    fixed: Grid,
    moving: Grid,
    device: str,
) -> Values:
    from adagradreg.registration.fields import displacement_field
    from adagradreg.registration.fit_bspline import fit_within
    from adagradreg.registration.inverse import PROMISED_MM, invert

    given = _over(transform, fixed)
    with staged_file(path, overwrite=True) as staging:
        if what == "inverse":
            spline = (
                given if isinstance(transform, Motion) else fit_within(given, fixed, PROMISED_MM)
            )
            write_transform(invert(device, spline, fixed, moving), staging)
        elif isinstance(transform, Motion):
            write_image(displacement_field(given, fixed), staging)
        else:
            write_image(_image(transform), staging)
    return {}


def _phantom(_: Monitor) -> Values:
    from adagradreg.studies.phantom import make_phantom

    phantom = make_phantom()
    return vars(phantom) | {"fixed": _voxels(phantom.fixed), "moving": _voxels(phantom.moving)}


ANSWERS: dict[str, Callable[..., Values]] = {
    "register": _register,
    "sequence": _sequence,
    "case": _case,
    "warp": _warp,
    "check": _check,
    "carry": _carry,
    "jacobian": _jacobian,
    "blend": _blend,
    "report": _report,
    "export": _export,
    "phantom": _phantom,
}
