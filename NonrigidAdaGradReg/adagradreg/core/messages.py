"""Messages between Slicer and its worker. They go through pipes, so no scan touches the disk."""

import pickle
import struct
from dataclasses import dataclass, field
from typing import Any

# Starts every message, so that whatever a launcher prints first can be skipped.
_MARK = b"\x00adagrad"
_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Message:
    kind: str
    request: int = 0
    """The number of the request that this is, or answers."""
    values: dict[str, Any] = field(default_factory=dict)
    """Pickled: both ends are this package, and the pipe is theirs alone."""


def encode(message: Message) -> list[memoryview]:
    """Return the message in parts, without copying its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    parts = [buffer.raw() for buffer in buffers]
    header = pickle.dumps((body, list(map(len, parts))))
    return [memoryview(_MARK + _LENGTH.pack(len(header)) + header), *parts]


class Decoder:
    def __init__(self) -> None:
        self._start = bytearray()
        self._body, self._sizes, self._parts = b"", list[int](), list[bytearray]()

    def feed(self, data: bytes) -> list[Message]:
        """Return the messages that these bytes complete."""
        messages, rest = list[Message](), memoryview(data)
        while True:
            if not self._body:
                rest = self._read_header(rest)
            for part, size in zip(self._parts, self._sizes, strict=True):
                missing = size - len(part)
                part += rest[:missing]
                rest = rest[missing:]
            if not self._body or list(map(len, self._parts)) != self._sizes:
                return messages
            messages.append(pickle.loads(self._body, buffers=self._parts))
            self._body, self._sizes, self._parts = b"", [], []

    def _read_header(self, data: memoryview) -> memoryview:
        """Return what follows a header, once that is complete."""
        self._start += data
        mark = self._start.find(_MARK)
        first = mark + len(_MARK) + _LENGTH.size
        if mark >= 0 and len(self._start) >= first:
            end = first + _LENGTH.unpack_from(self._start, mark + len(_MARK))[0]
            if len(self._start) >= end:
                whole, self._start = memoryview(self._start), bytearray()
                self._body, self._sizes = pickle.loads(whole[first:end])
                self._parts = [bytearray() for _ in self._sizes]
                return whole[end:]
        return memoryview(b"")
