"""A phase of breathing or of the heart, as scanners write it into a description."""

import re
from dataclasses import dataclass
from typing import Self

_NUMBER = r"\d+(?:[.,]\d+)?"
_TO = r"(?:->?|\N{EN DASH}|to|\.\.)"
_DIRECTION = r"(?<![a-z])(in|insp|inhale|inspiration|ex|exp|exhale|expiration)(?![a-z])"
_PROJECTION = re.compile(
    r"(?<![a-z])(t?mip|minip|maxip|aip|ave-?ip|ave|avg|average[d]?|mean|m(ax|in)imum intensity)"
    r"(?![a-z])",
    re.I,
)
# A span of phases, and the strength of GE's iterative reconstruction. "Phase 10 - 90%" is neither.
_NO_PHASE = re.compile(
    rf"{_NUMBER} ?% *{_TO} *{_NUMBER} ?%|(?<![\w.,])(?<!phase )\d?0 *{_TO} *{_NUMBER} ?%"
    rf"|asir\W?v?\W*{_NUMBER} ?%",
    re.I,
)
_PHASE = re.compile(rf"(?:{_DIRECTION}[ _]*)?({_NUMBER}) ?%(?:[ _]*{_DIRECTION})?", re.I)


@dataclass(frozen=True)
class Phase:
    percent: float
    direction: str = ""
    """`In` or `Ex`, where the percentage is the depth of the breath, and so is passed twice."""

    @classmethod
    def written_in(cls, text: str) -> Self | None:
        if not (found := _PHASE.search(_NO_PHASE.sub(" ", text))):
            return None
        direction = (found[3] or found[1] or "")[:2].title()
        return cls(float(found[2].replace(",", ".")), direction)

    @property
    def order(self) -> float:
        """Breathing in, the depth rises to 100%. Breathing out, it falls again."""
        return 201 - self.percent if self.direction == "Ex" else self.percent

    def __str__(self) -> str:
        return f"{self.percent:g}% {self.direction}".strip()


def is_projection(text: str) -> bool:
    """Tell a maximum or an average over phases."""
    return bool(_PROJECTION.search(text))
