"""Tying widgets to the parameter node."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import slicer

from NonrigidAdaGradRegLib.parameters import Parameters, Role


class Binder(slicer.util.VTKObservationMixin):
    """Keeps a change that the panel makes to its own widgets from counting as the user's."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        self.parameters = parameters
        self._updaters: list[Callable[[], None]] = []
        self._depth = 0
        # When its node is deleted, a selector jumps to a neighbour. That is no choice either.
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._removing, priority=100)
        self.addObserver(scene, scene.NodeRemovedEvent, self._removed, priority=-100)

    def _removing(self, *_event: object) -> None:
        self._depth += 1

    def _removed(self, *_event: object) -> None:
        self._depth = max(0, self._depth - 1)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def on_user(self, widget: Any, signal: str, action: Callable[[Any], object]) -> None:
        def slot(value: Any) -> None:
            # Selectors also signal while a scene loads or closes.
            if not self._depth and not slicer.mrmlScene.IsBatchProcessing():
                action(value)

        widget.connect(signal, slot)

    def on_update(self, updater: Callable[[], None]) -> None:
        self._updaters.append(updater)

    def update(self) -> None:
        with self.quiet():
            for updater in self._updaters:
                updater()

    def close(self) -> None:
        """Ignore the widgets from now on. They can outlive the panel, as after a reload."""
        self._depth += 1
        self._updaters.clear()
        self.removeObservers()

    def node(self, selector: Any, role: Role) -> None:
        def show() -> None:
            node = self.parameters.node(role)
            selector.setCurrentNodeID(node.GetID() if node else "")

        def choose(_id: str) -> None:
            self.parameters.set_node(role, selector.currentNode())

        selector.setMRMLScene(slicer.mrmlScene)
        self.on_user(selector, "currentNodeIDChanged(QString)", choose)
        self.on_update(show)

    def flag(self, button: Any, name: str) -> None:
        self.on_user(button, "toggled(bool)", lambda checked: self.parameters.set(name, checked))
        self.on_update(lambda: button.setChecked(self.parameters.get(name)))
