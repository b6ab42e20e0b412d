"""Messages between Slicer and its worker. They go through pipes, so no scan touches the disk."""

import json
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adagradreg.core.geometry import Array

# Starts every message, so that whatever a launcher prints first can be skipped.
_MARK = b"\x00adagrad"
_LENGTHS = struct.Struct("<QQ")


@dataclass(frozen=True)
class Message:
    kind: str
    request: int = 0
    """The number of the request that this is, or answers."""
    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


def encode(message: Message) -> list[memoryview]:
    """Return the message in parts, without copying its arrays."""
    layouts = [(name, array.dtype.str, array.shape) for name, array in message.arrays.items()]
    header = json.dumps([message.kind, message.request, message.values, layouts]).encode()
    parts = [
        np.ascontiguousarray(a).reshape(-1).view(np.uint8).data for a in message.arrays.values()
    ]
    lengths = _LENGTHS.pack(len(header), sum(map(len, parts)))
    return [memoryview(_MARK + lengths + header), *parts]


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        """Return the messages that these bytes complete."""
        self._buffer += data
        messages = []
        while (start := self._buffer.find(_MARK)) >= 0:
            header_start = start + len(_MARK) + _LENGTHS.size
            if len(self._buffer) < header_start:
                break
            header_size, body_size = _LENGTHS.unpack_from(self._buffer, start + len(_MARK))
            offset = header_start + header_size
            if len(self._buffer) < offset + body_size:
                break
            whole, self._buffer = self._buffer, self._buffer[offset + body_size :]
            kind, request, values, layouts = json.loads(whole[header_start:offset])
            arrays = {}
            for name, dtype, shape in layouts:
                arrays[name] = np.ndarray(shape, dtype, whole, offset)
                offset += arrays[name].nbytes
            messages.append(Message(kind, request, values, arrays))
        return messages
