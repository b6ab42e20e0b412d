"""What was measured about a transform node. It is kept in the node, and so saved with the scene."""

import base64
import functools
import json
import zlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from adagradreg.core.errors import InputError
from adagradreg.core.evidence import Evidence
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array, Grid, transformed
from adagradreg.core.landmarks import Pairs
from adagradreg.core.record import Record, record_from, with_tuples
from adagradreg.core.settings import Settings
from adagradreg.core.tre import Tre
from adagradreg.core.verdict import Focus, Tolerances, Verdict, judge
from NonrigidAdaGradRegLib import fingerprints
from NonrigidAdaGradRegLib.regions import node_of
from NonrigidAdaGradRegLib.transforms import between, map_points, moving_space
from NonrigidAdaGradRegLib.volumes import Placed, problem_with

# Saved scenes hold these attributes.
_FINDINGS, _GUIDES = "NonrigidAdaGradReg.Findings", "NonrigidAdaGradReg.Guides"
_REGION_ROLE = "AdaGradRegMeasured_{}"


@dataclass(frozen=True, eq=False)
class Findings:
    evidence: Evidence
    fixed: Grid
    moving: Grid
    record: Record | None
    """None for another program's transform."""

    def judge(self, tre: Tre | None, settings: Settings, focus: Focus | None) -> Verdict:
        return judge(self.evidence, tre, Tolerances.of(settings, self.fixed, self.moving), focus)


def judge_unchecked(tre: Tre | None, settings: Settings, volumes: list[Any]) -> Verdict:
    grids = [Placed.of(node).grid() for node in volumes if not problem_with(node)]
    if not (grids or settings.tolerance):
        raise InputError(_("Choose the two volumes, and press Check."))
    return judge(None, tre, Tolerances.of(settings, *grids))


def volumes_of(transform: Any) -> tuple[Any, Any]:
    """Return the fixed and the moving volume that a transform was made or checked for."""
    roles = transform.GetFixedNodeReferenceRole(), transform.GetMovingNodeReferenceRole()
    fixed, moving = map(transform.GetNodeReference, roles)
    return fixed, moving


@dataclass(frozen=True)
class Subject:
    """The nodes that are measured, and what they held when they were read."""

    fixed: Any
    moving: Any
    regions: dict[str, Any]
    contents: dict[str, Any]

    @classmethod
    def of(cls, fixed: Any, moving: Any, regions: dict[str, Any], transform: Any) -> "Subject":
        parts = {name: r[1] if isinstance(r, tuple) else None for name, r in regions.items()}
        numbers = _fingerprints(fixed, moving, regions, transform)
        return cls(fixed, moving, regions, {"parts": parts, "fingerprints": numbers})

    def is_unchanged(self, transform: Any) -> bool:
        numbers = _fingerprints(self.fixed, self.moving, self.regions, transform)
        before = self.contents["fingerprints"]
        return all(fingerprints.agree(now, before.get(name, [])) for name, now in numbers.items())


def store(transform: Any, findings: Findings, subject: Subject, device: str) -> None:
    transform.SetNodeReferenceID(transform.GetFixedNodeReferenceRole(), subject.fixed.GetID())
    transform.SetNodeReferenceID(transform.GetMovingNodeReferenceRole(), subject.moving.GetID())
    document = {
        "evidence": findings.evidence.document(),
        "maps": base64.b64encode(
            zlib.compress(findings.evidence.maps.values.tobytes(), 1)
        ).decode(),
        "grids": [asdict(findings.fixed), asdict(findings.moving)],
        "record": asdict(findings.record) if findings.record else None,
        "probes": [points.tolist() for points in _probes(transform, findings.fixed)],
        "device": device,
    }
    _store_with(transform, document, subject)


def _store_with(transform: Any, document: dict[str, Any], subject: Subject) -> None:
    for name, region in subject.regions.items():
        transform.SetNodeReferenceID(_REGION_ROLE.format(name), node_of(region).GetID())
    contents = subject.contents | {"transform": fingerprints.of_transform(transform)}
    transform.SetAttribute(_FINDINGS, json.dumps(document | {"contents": contents}))


def migrate(transform: Any, regions: dict[str, Any]) -> None:
    """A scene of format 2 has no fingerprints, so they are taken as it opens."""
    text, (fixed, moving) = transform.GetAttribute(_FINDINGS), volumes_of(transform)
    if text and "contents" not in (parsed := _parsed(text))[1] and fixed and moving:
        measured = regions if parsed[0].evidence.structures else {}
        _store_with(transform, parsed[1], Subject.of(fixed, moving, measured, transform))


def regions_of(transform: Any) -> dict[str, Any]:
    """Return the regions that were measured, as far as they are still in the scene."""
    parts = _document_of(transform).get("contents", {}).get("parts", {})
    nodes = {name: transform.GetNodeReference(_REGION_ROLE.format(name)) for name in parts}
    return {
        name: node if parts[name] is None else (node, parts[name])
        for name, node in nodes.items()
        if node
    }


def device_for(transform: Any, chosen: str) -> str:
    """Keep to the CPU if the panel says so, or the run that made or checked the transform did."""
    document = _document_of(transform)
    recorded = (document.get("record") or {}).get("settings", {}).get("device")
    return "cpu" if "cpu" in (chosen, document.get("device"), recorded) else "auto"


def load(transform: Any, fixed: Any = None, moving: Any = None) -> Findings | None:
    """Return nothing if they are about other volumes, or anything was moved or edited since."""
    text, own = transform.GetAttribute(_FINDINGS), volumes_of(transform)
    if not text or any(node not in (None, o) for node, o in zip((fixed, moving), own, strict=True)):
        return None
    findings, document = _parsed(text)
    probes = zip(_probes(transform, findings.fixed), document["probes"], strict=True)
    compared: list[tuple[Any, Any]] = [(now, before) for now, before in probes if len(now)]
    if contents := document.get("contents"):
        if not Subject(*own, regions_of(transform), contents).is_unchanged(transform):
            return None
        compared.append((fingerprints.of_transform(transform), contents["transform"]))
    return findings if all(fingerprints.agree(*both) for both in compared) else None


def required(transform: Any) -> tuple[Findings, Any, Any]:
    """Return the findings, and the fixed and the moving volume."""
    findings = load(transform) if isinstance(transform, slicer.vtkMRMLTransformNode) else None
    if findings is None or any(map(problem_with, volumes_of(transform))):
        raise InputError(_("This transform has not been checked on two volumes; check it first."))
    return findings, *volumes_of(transform)


def store_guides(transform: Any, guides: Pairs | None) -> None:
    if guides is not None:
        transform.SetAttribute(_GUIDES, json.dumps(guides.document()))


def guides_of(transform: Any) -> Pairs | None:
    return Pairs.from_document(json.loads(transform.GetAttribute(_GUIDES) or "null"))


@functools.lru_cache(maxsize=2)
def _parsed(text: str) -> tuple[Findings, dict[str, Any]]:
    document = json.loads(text)
    values = np.frombuffer(zlib.decompress(base64.b64decode(document["maps"])), np.float16)
    fixed, moving = (Grid(**with_tuples(grid)) for grid in document["grids"])
    record = record_from(document["record"]) if document["record"] else None
    findings = Findings(Evidence.from_document(document["evidence"], values), fixed, moving, record)
    return findings, document


def _document_of(transform: Any) -> dict[str, Any]:
    text = transform.GetAttribute(_FINDINGS)
    return _parsed(text)[1] if text else {}


def _fingerprints(
    fixed: Any, moving: Any, regions: dict[str, Any], transform: Any
) -> dict[str, list[float]]:
    volumes = {"fixed": fixed, "moving": moving}
    numbers = {
        name: fingerprints.of_volume(node)
        for name, node in volumes.items()
        if not problem_with(node)
    }
    for name, region in regions.items():
        numbers[name] = fingerprints.of_region(
            region, transform if name.startswith("moving") else None
        )
    return numbers


def _probes(transform: Any, fixed: Grid) -> list[Array]:
    """Return where the transform, and each volume that is still there, put a few points."""
    shares = np.vstack([np.eye(3), np.ones(3), np.zeros(3)]) * 0.4 + 0.3
    points_lps = transformed(fixed.array_index_to_lps, shares * fixed.size[::-1])
    probes = [map_points(between(None, transform), points_lps * LPS_RAS_SIGNS)]
    for node, through in zip(volumes_of(transform), (None, transform), strict=True):
        if problem_with(node):
            probes.append(np.empty((0, 3)))
            continue
        placed = Placed.of(node, moving_space(node, through))
        local_ras = transformed(placed.ijk_to_local, shares * placed.image.GetDimensions())
        probes.append(map_points(between(placed.parent, placed.space), local_ras))
    return probes
