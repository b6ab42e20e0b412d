from hypothesis import given, settings
from hypothesis import strategies as st

from adagradreg.core.pair_memory import PairMemory

NAMING = [("L{}", "L{}"), ("F-{}", "M-{}"), ("{}a", "{}b"), ("", "")]


@settings(max_examples=300)
@given(
    st.sampled_from(NAMING), st.lists(st.tuples(st.sampled_from([0, 1, None]), st.integers(0, 9)))
)
def test_no_deletion_or_new_pair_ever_joins_the_wrong_points(naming, edits):
    memory, lists, made = PairMemory(), [list(range(5)), list(range(5))], 5
    for side, row in [(None, 0), *edits]:
        if side is None:
            lists, made = [[*points, made] for points in lists], made + 1
        elif lists[side]:
            del lists[side][row % len(lists[side])]
        names = [
            [pattern.format(n) for n in points]
            for pattern, points in zip(naming, lists, strict=True)
        ]
        _, matched = memory.match(names, [list(map(str, points)) for points in lists])
        assert [(lists[0][a], lists[1][b]) for a, b in matched] == [
            (n, n) for n in lists[0] if n in lists[1]
        ]
