"""Tables for the manual."""

from collections.abc import Iterable, Sequence


def row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table(header: Sequence[object], rows: Iterable[Sequence[object]] = ()) -> str:
    return "\n".join(map(row, [header, ["---"] * len(header), *rows]))


def claims(rows: Iterable[tuple[str, bool, str]]) -> str:
    judged = [(claim, "holds" if holds else "**does not hold**", why) for claim, holds, why in rows]
    return table(["the paper's claim", "here", "evidence"], judged)
