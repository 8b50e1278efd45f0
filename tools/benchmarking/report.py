"""Prints figures as they come, and puts each table between its markers in a Markdown file."""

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
    document: Path | None
    problems: list[str] = field(default_factory=list)

    def table(self, name: str, header: Cells, rows: Iterable[Cells]) -> None:
        lines = []
        print()
        for part in [header, ["---"] * len(header)], rows:
            for cells in part:
                lines.append(f"| {' | '.join(cells)} |")
                print(lines[-1], flush=True)
        self._save(name, "\n".join(lines))

    def text(self, name: str, text: str) -> None:
        print(f"\n{text}", flush=True)
        self._save(name, text)

    def problem(self, text: str) -> None:
        print(f"error: {text}", file=sys.stderr, flush=True)
        self.problems.append(text)

    def _save(self, name: str, text: str) -> None:
        if self.document:
            old = self.document.read_text(encoding="utf-8") if self.document.exists() else ""
            self.document.write_text(with_block(old, name, text), encoding="utf-8")


def with_block(document: str, name: str, text: str) -> str:
    """A block whose markers the document lacks is added at its end."""
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    block = f"{begin}\n\n{text}\n\n{end}"
    replaced, count = re.subn(f"{begin}.*?{end}", lambda _: block, document, flags=re.DOTALL)
    return replaced if count else f"{document}\n{block}\n"


def number(value: float | None, form: str = ".2f") -> str:
    return GAP if value is None else format(value, form)


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


def geometric_mean(values: list[float | None]) -> float | None:
    """A mean of only some rows would mislead, so there is none if one is missing."""
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known and len(known) == len(values) else None
