"""Collects the benchmark's figures and lays them out as Markdown tables."""

from dataclasses import dataclass, field

Row = list[str]


@dataclass
class Report:
    models: list[Row] = field(default_factory=list)
    products: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        models = table(["Model", "Runtime", "Median ms", "Greatest error"], self.models)
        products = table(["Product", "Library", "TFLOP/s"], self.products)
        return f"{models}\n\n{products}"


def table(header: Row, rows: list[Row]) -> str:
    """Pads the columns, so that the table also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in [header, rule, *rows])
