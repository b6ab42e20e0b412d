"""What exists once in a running Slicer."""

from collections.abc import Callable
from typing import Any

import slicer

from NonrigidAdaGradRegLib.findings import device_for
from NonrigidAdaGradRegLib.live_tre import LiveTre
from NonrigidAdaGradRegLib.parameters import Parameters
from NonrigidAdaGradRegLib.worker_client import WorkerClient


class Session:
    def __init__(self, get_parameter_node: Callable[[], Any]) -> None:
        self.parameters = Parameters(get_parameter_node)
        self.worker = WorkerClient()
        self.live_tre = LiveTre(self.parameters)
        slicer.app.connect("aboutToQuit()", self.worker.stop)

    def device_for(self, transform: Any) -> str:
        return device_for(transform, self.parameters.settings()["device"])


_session: Session | None = None


def shared_session(get_parameter_node: Callable[[], Any]) -> Session:
    global _session
    if _session is None:
        _session = Session(get_parameter_node)
    return _session
