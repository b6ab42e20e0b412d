"""The engine's breathing phantom, as nodes. The worker generates it, with or without torch."""

from collections.abc import Callable
from typing import Any, NamedTuple

from slicer.i18n import tr as _

from NonrigidAdaGradRegLib import landmarks, views, volumes
from NonrigidAdaGradRegLib.job import Job, Request, Steps
from NonrigidAdaGradRegLib.parameters import Role
from NonrigidAdaGradRegLib.session import Session

_ROLES = (Role.FIXED_VOLUME, Role.MOVING_VOLUME, Role.FIXED_LANDMARKS, Role.MOVING_LANDMARKS)


class DemoNodes(NamedTuple):
    fixedVolume: Any
    movingVolume: Any
    fixedLandmarks: Any
    movingLandmarks: Any


def start_demo(
    session: Session, done: Callable[[Job[DemoNodes]], None] | None = None
) -> Job[DemoNodes]:
    return Job(session.worker, _steps(session), done=done)


def _steps(session: Session) -> Steps[DemoNodes]:
    answer = yield Request("phantom")
    nodes = DemoNodes(
        volumes.add_volume(_("Inhale"), answer["fixed"]),
        volumes.add_volume(_("Exhale"), answer["moving"]),
        landmarks.add_list(_("Inhale landmarks"), answer["fixed_landmarks"]),
        landmarks.add_list(_("Exhale landmarks"), answer["moving_landmarks"]),
    )
    for volume in nodes[:2]:
        volume.GetDisplayNode().AutoWindowLevelOff()
        volume.GetDisplayNode().SetWindowLevelMinMax(-1100, 500)
    nodes.movingLandmarks.GetDisplayNode().SetSelectedColor(0.5, 0.8, 0.5)
    with session.parameters.batch():
        for role, node in zip(_ROLES, nodes, strict=True):
            session.parameters.set_node(role, node)
    views.show_volumes(nodes.fixedVolume, nodes.movingVolume)
    return nodes
