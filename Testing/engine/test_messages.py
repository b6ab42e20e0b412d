import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, floating_dtypes, integer_dtypes

from adagradreg.core.messages import Decoder, Message, encode


@given(arrays(integer_dtypes() | floating_dtypes(), array_shapes()), st.text(), st.integers(1, 99))
def test_messages_survive_any_split_and_a_launchers_chatter(array, text, size):
    mark = np.frombuffer(b"\x00adagrad" * 4, np.uint8)
    sent = [Message("a", 1, {"text": text, "x": array.T, "mark": mark}), Message("b", 2)]
    stream = b"Starting...\n" + b"".join(part for message in sent for part in encode(message))
    decoder = Decoder()
    first, second = (
        m for n in range(0, len(stream), size) for m in decoder.feed(stream[n : n + size])
    )
    assert (first.kind, first.request, first.values["text"], second) == ("a", 1, text, sent[1])
    np.testing.assert_array_equal(first.values["x"], array.T)
    assert first.values["x"].dtype.name == array.dtype.name
