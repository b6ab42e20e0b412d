"""The process that Slicer or a batch keeps warm. It answers requests until its input closes."""

import os
import queue
import signal
import threading
import time
import traceback

from adagradreg.api.warm_up import warm_up
from adagradreg.core.errors import AdaGradRegError
from adagradreg.core.messages import Decoder, Message, encode
from adagradreg.core.progress import Monitor, Progress
from adagradreg.core.threads import share_cores_politely
from adagradreg.worker.answers import ANSWERS

_PROGRESS_INTERVAL_S = 0.05


class Worker:
    def __init__(self) -> None:
        # The pipes move to private descriptors. A library that prints would corrupt a message,
        # and on Windows one that loads while a thread reads standard input would hang.
        self._input = os.fdopen(os.dup(0), "rb", buffering=0)
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._cancelled: set[int] = set()

    def serve(self, warm_on: str | None) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        if warm_on is not None:
            self._warm_up(warm_on)
        while True:
            self._answer(self._requests.get())

    def _listen(self) -> None:
        decoder = Decoder()
        try:
            while data := self._input.read(1 << 20):
                for message in decoder.feed(data):
                    if message.kind == "cancel":
                        self._cancelled.add(message.request)
                    else:
                        self._requests.put(message)
        finally:
            # The parent has gone, and nothing here is worth finishing.
            os._exit(0)

    def _send(self, message: Message) -> None:
        self._output.writelines(encode(message))
        self._output.flush()

    def _warm_up(self, device: str) -> None:
        """Load torch and the kernels, and prove that they work, before anyone waits for them."""
        try:
            from adagradreg.numerics import kernels

            used = warm_up(device)
            # Asked for the CPU, it has not looked for a GPU.
            details = {"numba": kernels.available(), "device": None if device == "cpu" else used}
            self._send(Message("ready", 0, details))
        except Exception as error:
            traceback.print_exc()
            self._send(Message("broken", 0, {"reason": f"{type(error).__name__}: {error}"}))

    def _answer(self, request: Message) -> None:
        try:
            values = ANSWERS[request.kind](self._monitor(request.request), **request.values)
            reply = Message("result", request.request, values)
        except Exception as error:
            if not isinstance(error, AdaGradRegError):
                traceback.print_exc()
            reply = Message(
                "error", request.request, {"type": type(error).__name__, "text": str(error)}
            )
        self._send(reply)

    def _monitor(self, request: int) -> Monitor:
        last_time, last_message = 0.0, ""

        def report(progress: Progress) -> None:
            nonlocal last_time, last_message
            if (
                progress.message != last_message
                or time.monotonic() > last_time + _PROGRESS_INTERVAL_S
            ):
                last_time, last_message = time.monotonic(), progress.message
                self._send(Message("progress", request, {"progress": progress}))

        return Monitor(report, lambda: request in self._cancelled)


def main(warm_on: str | None = None) -> None:
    # Ctrl-C is for the parent, which then closes the pipe.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    share_cores_politely()
    Worker().serve(warm_on)
