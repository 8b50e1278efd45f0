"""Prints figures as they come, and puts each table between its markers in a Markdown file."""

import itertools
import re
import statistics
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

Cells = list[str]

GAP = "n/a"


@dataclass
class Report:
    """A caption under each table names its machine, so a file may hold the tables of several runs."""

    document: Path | None
    caption: str
    problems: list[str] = field(default_factory=list)

    def table(self, name: str, header: Cells, rows: Iterable[Cells], caption: str | None = None) -> None:
        """`rows` may measure as it goes. `caption` is for a table that does not depend on the GPU."""
        rule = ["---"] * len(header)
        lines = []
        print()
        for cells in itertools.chain([header, rule], rows):
            lines.append(f"| {' | '.join(cells)} |")
            print(lines[-1], flush=True)
        self._finish(name, "\n".join(lines), caption or self.caption)

    def text(self, name: str, text: str) -> None:
        print(f"\n{text}", flush=True)
        self._finish(name, text, self.caption)

    def problem(self, text: str) -> None:
        print(f"error: {text}", file=sys.stderr, flush=True)
        self.problems.append(text)

    def check(self, what: str, value: float | None, bound: float) -> None:
        if value is None:
            self.problem(f"{what} is unknown, as there is no reference")
        elif not value <= bound:
            self.problem(f"{what} is {value:.1e}, not within {bound}")

    def _finish(self, name: str, text: str, caption: str) -> None:
        print(f"\n{caption}", flush=True)
        if self.document:
            old = self.document.read_text(encoding="utf-8") if self.document.exists() else ""
            new = with_block(old, name, f"{text}\n\n{caption}")
            self.document.write_text(new, encoding="utf-8")


def with_block(document: str, name: str, text: str) -> str:
    """A block whose markers the document lacks is added at its end."""
    begin = f"<!-- begin {name} -->"
    end = f"<!-- end {name} -->"
    block = f"{begin}\n\n{text}\n\n{end}"
    replaced, count = re.subn(f"{begin}.*?{end}", lambda _: block, document, flags=re.DOTALL)
    return replaced if count else f"{document}\n{block}\n"


def number(value: float | None, form: str = ".2f") -> str:
    return GAP if value is None else format(value, form)


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def geometric_mean(values: list[float | None]) -> float | None:
    """A mean of only some rows would mislead, so there is none if one is missing."""
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known and len(known) == len(values) else None


def least(values: list[float | None]) -> float | None:
    """As for the mean, there is none if a row is missing."""
    known = [value for value in values if value is not None]
    return min(known) if known and len(known) == len(values) else None
