"""What a part prints, and how it fails."""

from collections.abc import Iterable, Sequence
from statistics import median


class Wrong(Exception):
    """A wrong or missing answer, or a figure that breaks a promise."""


def expect(holds: bool, complaint: str) -> None:
    if not holds:
        raise Wrong(complaint)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    print("\n".join(lines), end="\n\n", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"


def kb(size: float) -> str:
    return f"{size / 1024:,.1f} KB"


def mb(size: float) -> str:
    return f"{size / 1024**2:,.1f} MB"


def median_and_worst(times: Sequence[float]) -> tuple[str, str]:
    return ms(median(times)), ms(max(times))
