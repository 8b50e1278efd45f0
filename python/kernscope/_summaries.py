"""The results of `inspect` and `bench`."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _presentation
from ._model import Port
from ._options import FilePath

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """What a model is made of, and what of it cannot stay on the GPU. It prints as in the terminal."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    nodes: list[tuple[str, str]]
    """The name and operator of each node."""
    unsupported: list[tuple[str, str]]
    """Those of the nodes whose operator is neither built in nor registered."""
    host_steps: list[str] | None
    """The nodes that leave the GPU, each with the reason. Only a run on a GPU can tell."""
    waits: list[str] | None
    """The nodes that wait for a shape or a condition. Only a run can tell."""
    why_not_run: str | None
    text: str

    @property
    def operators(self) -> Counter[str]:
        """How many nodes each operator has."""
        return Counter(operator for _, operator in self.nodes)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each node."""
        unsupported = set(self.unsupported)
        rows = [
            {"name": name, "op": op, "supported": (name, op) not in unsupported} for name, op in self.nodes
        ]
        return _presentation.data_frame(rows, ["name", "op", "supported"])

    def __repr__(self) -> str:
        return self.text


class Benchmark:
    """The time of a whole run, from host inputs to host outputs. It prints as in the terminal."""

    def __init__(self, text: str, saved: str) -> None:
        self._text = text
        self._json = saved

    @property
    def median_ms(self) -> float:
        """The median warm run."""
        return float(self.to_dict()["median_ms"])

    @property
    def first_result_ms(self) -> float:
        """The time of loading the model and of the benchmark's first run."""
        return float(self.to_dict()["first_result_ms"])

    def to_dict(self) -> dict[str, Any]:
        """Every field of the saved benchmark, as `docs/command.md` describes them."""
        saved: dict[str, Any] = json.loads(self._json)
        return saved

    def to_pandas(self) -> "pd.DataFrame":
        """One row, so that several benchmarks can be concatenated."""
        saved = self.to_dict()
        return _presentation.data_frame([saved], list(saved))

    def save(self, path: FilePath) -> None:
        """Writes the figures as `.json`."""
        _presentation.save(path, {".json": lambda: self._json})

    def __repr__(self) -> str:
        return self._text
