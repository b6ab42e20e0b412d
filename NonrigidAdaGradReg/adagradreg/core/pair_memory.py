"""Pairing two landmark lists while someone edits them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from adagradreg.core.landmarks import match


@dataclass
class PairMemory:
    """Remembers points by their IDs, so that deleting one never shifts the later pairs."""

    pairs: list[list[str]] = field(default_factory=list)
    """Each pair's fixed ID, moving ID, and the rule that made it."""
    taken: list[list[str]] = field(default_factory=lambda: [[], []])
    """For each list, the points that have ever had a partner."""

    def match(
        self, names: Sequence[Sequence[str]], ids: Sequence[Sequence[str]]
    ) -> tuple[str, list[tuple[int, int]]]:
        """Like `landmarks.match`, given the names and the IDs of the fixed and the moving list."""
        rule, matched = match(*names)
        fixed_index, moving_index = ({key: n for n, key in enumerate(side)} for side in ids)
        kept = {
            (fixed_index[a], moving_index[b]): made_by
            for a, b, made_by in self.pairs
            if a in fixed_index and b in moving_index
        }
        taken = [set(old) & set(side) for old, side in zip(self.taken, ids, strict=True)]
        if rule == "order":
            fresh = [[n for n, key in enumerate(ids[s]) if key not in taken[s]] for s in (0, 1)]
            found = kept | dict.fromkeys(zip(fresh[0], fresh[1], strict=False), rule)
            # Deletions may have left too few names for their rule, which still made the pairs.
            rules = set(found.values())
            rule = rules.pop() if len(rules) == 1 else rule
        else:
            named = [{pair[side] for pair in matched} for side in (0, 1)]
            found = dict.fromkeys(matched, rule) | {
                (a, b): made_by
                for (a, b), made_by in kept.items()
                if made_by == "order" and a not in named[0] and b not in named[1]
            }
        self.pairs = [[ids[0][a], ids[1][b], made_by] for (a, b), made_by in found.items()]
        self.taken = [sorted(taken[s] | {pair[s] for pair in self.pairs}) for s in (0, 1)]
        return rule, sorted(found)
