"""Tables for the manual."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass


def row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table(header: Sequence[object], rows: Iterable[Sequence[object]] = ()) -> str:
    return "\n".join(map(row, [header, ["---"] * len(header), *rows]))


def claims(rows: Iterable[tuple[str, bool, str]]) -> str:
    judged = [(claim, "holds" if holds else "**does not hold**", why) for claim, holds, why in rows]
    return table(["the paper's claim", "here", "evidence"], judged)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None


def report(title: str, figures: Iterable[Figure]) -> Iterator[str]:
    """Print each figure as it comes, and yield the names of those that miss their target."""
    print(f"\n{table([title, 'measured', 'target'])}")
    for figure in figures:
        low, high, value = figure.at_least, figure.at_most, figure.value
        target = "" if high is None else f"at most {high:g}"
        target = target if low is None else f"at least {low:g}"
        print(row([figure.name, f"{value:.4g}", target]), flush=True)
        if (high is not None and value > high) or (low is not None and value < low):
            yield figure.name
