"""The optional nodes of a registration: what corrects it, and what measures it."""

import re
from dataclasses import dataclass, fields
from typing import Any

import slicer
from slicer.i18n import tr as _

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Grid
from NonrigidAdaGradRegLib import findings, landmarks, regions, transforms
from NonrigidAdaGradRegLib.job import Steps
from NonrigidAdaGradRegLib.parameters import Parameters, Role

_FIXED_REGIONS = ("fixed_segmentation", "fixed_mask", "rigid")
_MOVING_REGIONS = ("moving_segmentation", "moving_mask")


@dataclass(frozen=True)
class Sources:
    """Named as in the engine, and as the roles that hold the panel's choices."""

    fixed_segmentation: Any = None
    moving_segmentation: Any = None
    focus: Any = None
    fixed_mask: Any = None
    moving_mask: Any = None
    initial: Any = None
    fixed_guides: Any = None
    moving_guides: Any = None
    rigid: Any = None

    @classmethod
    def chosen(cls, parameters: Parameters) -> "Sources":
        chosen = {name: parameters.region(Role[name.upper()]) for name in KEYWORDS}
        lists = chosen["fixed_guides"], chosen["moving_guides"]
        if not any(node and node.GetNumberOfDefinedControlPoints() for node in lists):
            chosen |= {"fixed_guides": None, "moving_guides": None}
        return cls(**chosen)

    def keywords(self) -> dict[str, Any]:
        return {word: getattr(self, name) for name, word in KEYWORDS.items()}

    def regions(self) -> dict[str, Any]:
        """Return those that the stored measures depend on. The focus is applied afresh."""
        names = (*_FIXED_REGIONS, *_MOVING_REGIONS)
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def check(self) -> None:
        for name in (*_FIXED_REGIONS, *_MOVING_REGIONS, "focus"):
            if getattr(self, name) is not None and not regions.is_region(getattr(self, name)):
                text = _("{name} must be a label map, a segmentation or an ROI.")
                raise InputError(text.format(name=KEYWORDS[name]))
        if not isinstance(self.initial, slicer.vtkMRMLTransformNode | None):
            raise InputError(_("initial must be a transform node."))
        lists = self.fixed_guides, self.moving_guides
        if lists != (None, None) and (None in lists or lists[0] is lists[1]):
            raise InputError(_("Guides need two different point lists; choose both, or neither."))

    def read(self, fixed: Grid, moving: Grid, transform: Any) -> Steps[dict[str, Any]]:
        values: dict[str, Any] = {}
        for names, grid, less in [
            (_FIXED_REGIONS, fixed, None),
            (_MOVING_REGIONS, moving, transform),
        ]:
            for name in names:
                if (region := getattr(self, name)) is not None:
                    values[name] = yield from regions.read(region, grid, less)
        if self.fixed_guides is not None:
            values["fixed_guides"] = landmarks.read(self.fixed_guides)
            values["moving_guides"] = landmarks.read(self.moving_guides, transform)
        if self.initial is not None:
            values["initial"] = yield from transforms.describe(self.initial, fixed)
            values["earlier_guides"] = findings.guides_of(self.initial)
        return values


KEYWORDS = {
    field.name: re.sub(r"_(.)", lambda letter: letter[1].upper(), field.name)
    for field in fields(Sources)
}
"""The logic's keyword for each."""
