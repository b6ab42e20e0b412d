"""Slicer's end of the worker process. Qt carries the pipes, because Python threads would starve."""

import itertools
import logging
import shutil
import sys
from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from adagradreg.core.messages import Decoder, Message, encode

_CHUNK_BYTES = 4 << 20
_EXIT_WAIT_MS = 1000


class State(Enum):
    STOPPED = auto()
    STARTING = auto()
    READY = auto()
    BROKEN = auto()


def worker_command() -> list[str]:
    python = shutil.which("PythonSlicer") or sys.executable
    return [python, str(Path(__file__).with_name("run_worker.py"))]


class WorkerClient:
    def __init__(self) -> None:
        self.state = State.STOPPED
        self.details: dict[str, Any] = {}
        """`numba` once ready, and `device` if it has looked for a GPU; `reason` if broken."""
        self.listeners: list[Callable[[], None]] = []
        self.process = qt.QProcess()
        self.process.connect("readyReadStandardOutput()", self._read)
        self.process.connect("readyReadStandardError()", self._log)
        self.process.connect("bytesWritten(qint64)", self._write)
        self.process.connect("finished(int,QProcess::ExitStatus)", self._died)
        self._numbers = itertools.count(1)
        self._receivers: dict[int, Callable[[Message], None]] = {}
        self._unsent: deque[memoryview] = deque()
        self._decoder = Decoder()
        self._running = False

    def start(self, device: str = "cpu") -> None:
        """`device` is what it warms up on. Each request names its own."""
        if self._running:
            return
        self._running, self._decoder = True, Decoder()
        self._set_state(State.STARTING)
        program, *arguments = worker_command()
        self.process.start(program, [*arguments, device])
        if not self.process.waitForStarted():
            self._died()

    def stop(self) -> None:
        """End the worker by closing its input: killing Slicer's launcher could orphan it."""
        if self._running:
            self._running = False
            self._unsent.clear()
            self.process.closeWriteChannel()
            if not self.process.waitForFinished(_EXIT_WAIT_MS):
                self.process.kill()
                self.process.waitForFinished(_EXIT_WAIT_MS)
            self._fail_requests(_("The registration process was stopped."))
        self._set_state(State.STOPPED)

    def request(
        self,
        kind: str,
        values: dict[str, Any],
        receive: Callable[[Message], None],
    ) -> int:
        """Send a request. `receive` gets its progress, and then its result or error."""
        number = next(self._numbers)
        self._receivers[number] = receive
        self.start()
        self._send(Message(kind, number, values))
        return number

    def cancel(self, number: int) -> None:
        if self._receivers.pop(number, None):
            self._send(Message("cancel", number))

    def wait_briefly(self) -> None:
        """Move data both ways, for callers that run no event loop."""
        self.process.waitForReadyRead(50)

    def _send(self, message: Message) -> None:
        if self._running:
            self._unsent.extend(encode(message))
            self._write()

    def _write(self, *_count: int) -> None:
        # A chunk at a time, since copying a whole scan at once would stall the window.
        while self._unsent and self.process.bytesToWrite() < _CHUNK_BYTES:
            part = self._unsent.popleft()
            if len(part) > _CHUNK_BYTES:
                self._unsent.appendleft(part[_CHUNK_BYTES:])
            self.process.write(qt.QByteArray(bytes(part[:_CHUNK_BYTES])))

    def _read(self) -> None:
        for message in self._decoder.feed(self.process.readAllStandardOutput().data()):
            if not self._running:
                return
            if message.kind in ("ready", "broken"):
                self._set_state(State[message.kind.upper()], message.values)
            elif receive := self._receivers.get(message.request):
                if message.kind != "progress":
                    del self._receivers[message.request]
                receive(message)

    def _log(self) -> None:
        text = self.process.readAllStandardError().data().decode(errors="replace")
        logging.debug("NonrigidAdaGradReg worker: %s", text.rstrip())

    def _died(self, *_status: object) -> None:
        if not self._running:
            return
        self._running = False
        self._unsent.clear()
        if self.state is State.STARTING:
            self._set_state(State.BROKEN, {"reason": _("its process ended while loading")})
        else:
            self._set_state(State.STOPPED)
        self._fail_requests(
            _(
                "The registration process ended unexpectedly, perhaps for lack of memory. "
                "Try again, or crop the volumes."
            )
        )

    def _fail_requests(self, text: str) -> None:
        receivers, self._receivers = self._receivers, {}
        for number, receive in receivers.items():
            receive(Message("error", number, {"type": "RegistrationError", "text": text}))

    def _set_state(self, state: State, details: dict[str, Any] | None = None) -> None:
        self.state, self.details = state, details or {}
        for listener in list(self.listeners):
            listener()
