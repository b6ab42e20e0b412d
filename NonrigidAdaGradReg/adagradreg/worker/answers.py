"""What the worker does for each kind of request. Values come and go as `core.parcels`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from adagradreg.api.carrying import Carrier
from adagradreg.api.checking import evidence_for
from adagradreg.api.inputs import Inputs, Sources
from adagradreg.api.register import register_inputs
from adagradreg.api.result import Result
from adagradreg.core import presets
from adagradreg.core.geometry import Array, Grid
from adagradreg.core.parcels import Layer, Motion, Voxels
from adagradreg.core.progress import Monitor
from adagradreg.core.record import Record
from adagradreg.core.structures import Structure
from adagradreg.core.transforms import compose, decompose
from adagradreg.files.folders import staged_file
from adagradreg.files.images import image_on, write_image
from adagradreg.files.result_folder import write_transform
from adagradreg.files.structures import labelled
from adagradreg.files.transforms import as_transform
from adagradreg.report import blends

Values = dict[str, Any]


def _image(voxels: Voxels) -> sitk.Image:
    return image_on(voxels.grid, voxels.array)


def _voxels(image: sitk.Image) -> Voxels:
    return Voxels(sitk.GetArrayFromImage(image), Grid.of(image))


def _transform(parcel: Motion | Voxels) -> sitk.Transform:
    return compose(*parcel) if isinstance(parcel, Motion) else as_transform(_image(parcel), "field")


def _own_shape(parcel: Motion | Voxels, fixed: Grid) -> sitk.Transform:
    from adagradreg.registration.adoption import in_own_shape

    knots = parcel.grid if isinstance(parcel, Voxels) else fixed
    return in_own_shape(_transform(parcel), fixed, max(knots.spacing))


def _structures(layers: list[Layer], role: str) -> list[Structure]:
    return [
        found if layer.names is None else replace(found, name=layer.names[found.value or 0])
        for layer in layers
        for found in labelled(layer.labels.array, layer.labels.grid, role)
        if layer.names is None or found.value in layer.names
    ]


def _inputs(fixed: Voxels, moving: Voxels, sources: Values) -> Inputs:
    for name, value in sources.items():
        if isinstance(value, list):
            sources[name] = _structures(value, name.replace("_", " "))
        elif isinstance(value, Motion | Voxels):
            sources[name] = _transform(value)
    earlier_guides = sources.pop("earlier_guides", None)
    return Inputs.read(_image(fixed), _image(moving), Sources(**sources)).guided_by(earlier_guides)


def _register(monitor: Monitor, settings: Values, warp: bool, **inputs: Any) -> Values:
    result = register_inputs(_inputs(**inputs), presets.resolve(**settings), monitor)
    return {
        "motion": decompose(result.transform),
        "record": result.record,
        "evidence": result.evidence,
        "guides": result.guides,
        "warped": _voxels(result.warped) if warp else None,
    }


def _warp(_: Monitor, motion: Motion, record: Record, moving: Voxels) -> Values:
    return {"warped": _voxels(Result(compose(*motion), record, None).warp(_image(moving)))}


def _check(monitor: Monitor, transform: Motion | Voxels, settings: Values, **inputs: Any) -> Values:
    resolved = presets.resolve(**settings)
    return {"evidence": evidence_for(_transform(transform), _inputs(**inputs), resolved, monitor)}


def _carry(
    monitor: Monitor, motion: Motion, things: list[Voxels | Array], to: str, grid: Grid, kind: str
) -> Values:
    carrier, carried = Carrier(_own_shape(motion, grid), grid, grid, "auto"), list[Any]()
    for thing in things:
        monitor.check()
        if isinstance(thing, Voxels):
            carried.append(_voxels(carrier.carry(_image(thing), to, None, kind).thing))
        else:
            carried.append(carrier.points(thing, to))
    return {"things": carried}


def _jacobian(_: Monitor, transform: Motion | Voxels, grid: Grid) -> Values:
    from adagradreg.registration.fields import jacobian_map

    return {"map": _voxels(jacobian_map(_own_shape(transform, grid), grid, "auto"))}


def _blend(
    _: Monitor, name: str, transform: Motion | Voxels, fixed: Voxels, moving: Voxels
) -> Values:
    carrier = Carrier(_own_shape(transform, fixed.grid), fixed.grid, moving.grid, "auto")
    warped = _voxels(carrier.carry(_image(moving), kind="image").thing).array
    matched, window = blends.matched(warped, moving.array, fixed.array)
    blend = fixed.array - matched if name == "difference" else blends.checkered(fixed, matched)
    return {"map": Voxels(blend, fixed.grid), "window": window}


def _report(
    _: Monitor, path: Path, transform: Motion | Voxels, fixed: Voxels, moving: Voxels, **parts: Any
) -> Values:
    from adagradreg.report.page import render

    page = render(images=(_image(fixed), _image(moving), _transform(transform)), **parts)
    with staged_file(path, overwrite=True) as staging:
        staging.write_text(page, encoding="utf-8")
    return {}


def _export(
    _: Monitor, what: str, path: Path, transform: Motion | Voxels, fixed: Grid, moving: Grid
) -> Values:
    from adagradreg.registration.fields import displacement_field
    from adagradreg.registration.inverse import invert

    own = _own_shape(transform, fixed)
    with staged_file(path, overwrite=True) as staging:
        if what == "field":
            write_image(displacement_field(own, fixed), staging)
        else:
            write_transform(invert(own, fixed, moving, "auto"), staging)
    return {}


def _phantom(_: Monitor) -> Values:
    from adagradreg.studies.phantom import make_phantom

    phantom = make_phantom()
    return vars(phantom) | {"fixed": _voxels(phantom.fixed), "moving": _voxels(phantom.moving)}


ANSWERS: dict[str, Callable[..., Values]] = {
    "register": _register,
    "warp": _warp,
    "check": _check,
    "carry": _carry,
    "jacobian": _jacobian,
    "blend": _blend,
    "report": _report,
    "export": _export,
    "phantom": _phantom,
}
