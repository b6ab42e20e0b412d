"""Work that runs in short steps under the event loop, or to its end in `wait`."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import qt
import slicer
from slicer.i18n import tr as _

from adagradreg.core.errors import Cancelled, InputError, RegistrationError
from adagradreg.core.messages import Message
from adagradreg.core.progress import Progress, ProgressCallback
from NonrigidAdaGradRegLib.worker_client import WorkerClient

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    kind: str
    values: dict[str, Any] = field(default_factory=dict)
    overall: Callable[[Progress], Progress] = lambda progress: progress
    """Places the request's progress within the job's."""


Steps: TypeAlias = Generator[Progress | Request, Any, T]
"""Yields a `Progress` to let the window breathe, or a `Request` for the worker to answer.

It may change the scene only after its last yield, so that ending it early leaves no trace.
"""


class Job(slicer.util.VTKObservationMixin, Generic[T]):
    def __init__(
        self,
        worker: WorkerClient,
        steps: Steps[T],
        needs: Sequence[Any] = (),
        progress: ProgressCallback | None = None,
        done: "Callable[[Job[T]], None] | None" = None,
    ) -> None:
        super().__init__()
        self.running = True
        self.error: Exception | None = None
        self.result: T | None = None
        self._worker, self._steps, self._needs = worker, steps, needs
        self._progress, self._done = progress, done
        self._request: int | None = None
        self._answer: dict[str, Any] | Exception | None = None
        self._overall = Request("").overall
        self._stepping = False
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._scene_closing)
        self.addObserver(scene, scene.NodeRemovedEvent, self._node_removed)
        self._schedule()

    def cancel(self) -> None:
        self._finish(Cancelled(_("The registration was cancelled.")))

    def wait(self) -> T:
        """Return the result, or raise the error."""
        try:
            while self.running:
                if self._request is None:
                    self._step()
                else:
                    self._worker.wait_briefly()
        finally:
            self.cancel()
        if self.error is not None:
            raise self.error
        assert self.result is not None
        return self.result

    def _schedule(self) -> None:
        qt.QTimer.singleShot(0, self._step)

    def _step(self) -> None:
        if not self.running or self._request is not None or self._stepping:
            return
        answer, self._answer, self._stepping = self._answer, None, True
        try:
            item = (
                self._steps.throw(answer)
                if isinstance(answer, Exception)
                else self._steps.send(answer)
            )
        except StopIteration as end:
            self.result = end.value
            self._finish(None)
            return
        except Exception as error:
            self._finish(error)
            return
        finally:
            self._stepping = False
        if isinstance(item, Request):
            self._overall = item.overall
            number = self._worker.request(item.kind, item.values, self._receive)
            # A worker that cannot even start has answered already.
            self._request = number if self._answer is None else None
        else:
            self._report(item)
            self._schedule()

    def _receive(self, message: Message) -> None:
        if message.kind == "progress":
            self._report(self._overall(message.values["progress"]))
        else:
            self._request = None
            values = message.values
            self._answer = _error_of(**values) if message.kind == "error" else values
            self._schedule()

    def _report(self, progress: Progress) -> None:
        try:
            if self._progress is not None:
                self._progress(progress)
        except Exception as error:  # A slot would swallow it.
            self._finish(error)

    def _scene_closing(self, *_event: object) -> None:
        self._finish(Cancelled(_("The scene was closed, so the registration was stopped.")))

    def _node_removed(self, *_event: object) -> None:
        if not all(slicer.mrmlScene.IsNodePresent(node) for node in self._needs):
            self._finish(Cancelled(_("An input was deleted, so the work was stopped.")))

    def _finish(self, error: Exception | None) -> None:
        if not self.running:
            return
        self.running, self.error = False, error
        self.removeObservers()
        if self._request is not None:
            self._worker.cancel(self._request)
        # Lets go of the scans, which the steps may still hold.
        self._needs, self._answer = (), None
        del self._steps
        if self._done is not None:
            self._done(self)


def _error_of(type: str, text: str) -> Exception:
    if type == "InputError":
        return InputError(text)
    if type != "RegistrationError":
        text = _("The registration failed ({type}: {text}).").format(type=type, text=text)
    return RegistrationError(text)
