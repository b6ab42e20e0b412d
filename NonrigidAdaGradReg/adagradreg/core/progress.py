"""Progress reports and cancellation."""

from collections.abc import Callable
from dataclasses import dataclass

from adagradreg.core.errors import Cancelled


@dataclass(frozen=True)
class Progress:
    fraction: float
    """From 0 to 1, and never falling."""
    message: str
    """What is running, such as "Level 3 of 6"."""


ProgressCallback = Callable[[Progress], object]
CancelCallback = Callable[[], bool]


class Monitor:
    """Tells the caller where a run is. Every call raises `Cancelled` if they want it to end."""

    def __init__(
        self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None
    ) -> None:
        self._progress, self._cancel = progress, cancel
        self._start, self._end, self._message = 0.0, 0.0, ""

    def report(self, fraction: float, message: str, until: float | None = None) -> None:
        """Begin a part of the run, which `advance` then takes from `fraction` to `until`."""
        self._start, self._end, self._message = fraction, until or fraction, message
        self.advance(0)

    def advance(self, share: float) -> None:
        self.check()
        if self._progress is not None:
            fraction = self._start + share * (self._end - self._start)
            self._progress(Progress(round(fraction, 6), self._message))

    def part(self, first: float, last: float, label: str = "") -> "Monitor":
        """Return a monitor for work that takes up this stretch of the whole."""

        def report(inner: Progress) -> None:
            message = f"{label}: {inner.message}" if label else inner.message
            self.report(first + inner.fraction * (last - first), message)

        return Monitor(report, self._cancel)

    def check(self) -> None:
        if self._cancel is not None and self._cancel():
            raise Cancelled("The registration was cancelled.")
