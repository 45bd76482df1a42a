"""Tables, headings and findings on standard output."""

import textwrap
from collections.abc import Iterable, Sequence

from tadbench.reports.scores import Finding

GENERATED = "GENERATED DATA: these figures show that the code runs. They are not benchmark results."


def plain(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """Print aligned columns; the first `left` are text. Nothing is cut or wrapped, however narrow the terminal."""
    texts = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        cells = (cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row))
        print("  ".join(cells).rstrip())
    print()


def percent(value: float | None, digits: int = 2) -> str:
    """A fraction as a percentage."""
    return "-" if value is None else f"{100 * value:.{digits}f}"


def levels(thresholds: Iterable[float]) -> list[str]:
    """Thresholds as people write them."""
    return [f"{round(threshold, 6):g}" for threshold in thresholds]


def paragraph(text: str) -> None:
    """Print wrapped text."""
    print(textwrap.fill(plain(text), 110, subsequent_indent="  "))


def audit(findings: Iterable[Finding]) -> None:
    """Print each finding once."""
    for code, message in dict.fromkeys((finding.code, finding.message) for finding in findings):
        paragraph(f"[{code}] {message}")


def heading(text: str, synthetic: bool, labels: str = "") -> None:
    """Say what follows, on which labels, and whether the data is generated."""
    print(*[GENERATED] * synthetic, plain(text), *[plain(f"Labels: {labels}")] * bool(labels), "", sep="\n")
