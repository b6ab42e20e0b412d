"""A node selector, and beside it a choice of one of the node's segments or labels."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from NonrigidAdaGradRegLib import regions
from NonrigidAdaGradRegLib.panel.binding import Binder
from NonrigidAdaGradRegLib.parameters import Role


class RegionPicker:
    def __init__(self, selector: Any, box: Any, binder: Binder, role: Role) -> None:
        self._box, self._binder, self._parameters, self._role = box, binder, binder.parameters, role
        self._node: Any = None
        self._state: object = None
        self._parts: dict[str, str] = {}
        binder.node(selector, role)
        binder.on_user(box, "currentIndexChanged(int)", self._choose)
        binder.on_update(self._show)

    def _choose(self, index: int) -> None:
        self._parameters.set_part(self._role, list(self._parts)[index - 1] if index > 0 else None)

    def _changed(self, *_event: object) -> None:
        self._binder.update()

    def _show(self) -> None:
        node, part = self._parameters.node(self._role), self._parameters.part(self._role)
        if node is not self._node:
            self._node = node
            self._binder.removeObservers(self._changed)
            for event in regions.SEGMENT_EVENTS[1:] if node else ():
                self._binder.addObserver(node, event, self._changed)
        # Listing a label map's values reads all of it.
        image = node.GetImageData() if isinstance(node, slicer.vtkMRMLVolumeNode) else None
        state = node, part, image.GetMTime() if image else regions.parts_of(node)
        if state != self._state:
            self._state, self._parts = state, regions.parts_of(node)
            if part is not None:
                self._parts.setdefault(part, _("(deleted)"))
            self._box.clear()
            self._box.addItems([_("All"), *self._parts.values()])
            self._box.setCurrentIndex(0 if part is None else list(self._parts).index(part) + 1)
        self._box.visible = bool(self._parts)
