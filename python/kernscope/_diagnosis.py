"""What a check, a comparison or a reduction found."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native, _presentation
from ._errors import InvalidError
from ._options import FilePath

if TYPE_CHECKING:
    import pandas as pd

_STEP_COLUMNS = [
    "name",
    "nodes",
    "output",
    "nans",
    "infinities",
    "min",
    "max",
    "error",
    "inherited",
    "tolerance",
]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is wrong."""

    node: str
    """The name of the node, or of the input or the weight."""
    op: str
    kind: str
    """`nan`, `inf`, `input`, `weight`, `mismatch`, `fusion` or `precision`."""
    message: str
    layer: str = ""
    module: str = ""
    """The PyTorch module that the node came from, if the model says."""
    location: str = ""
    """Its file and line of Python."""
    code: str = ""
    """The text of that line."""
    nodes: list[str] = field(default_factory=list)
    """The nodes that show it: all those of a fused kernel, or the first reader of an input or a weight."""
    index: list[int] | None = None
    """The first element that is not finite, or the one that differs most."""
    reaches_output: bool | None = None
    """Whether a NaN or an infinity that stems from it is in an output of the model."""
    share: float | None = None
    """If the finding is of a whole `layer` that helps to change a token, its share of that change."""


class Diagnosis:
    """The result of `check` or `compare`. It prints as in the terminal, and shows its page in a notebook."""

    def __init__(self, handle: _native.DiagnosisHandle) -> None:
        self._handle = handle

    @staticmethod
    def load(path: FilePath) -> "Diagnosis":
        """Reads a diagnosis that `save` or the command wrote as JSON."""
        return Diagnosis(_native.DiagnosisHandle.read(path))

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return self.to_dict()

    @property
    def passed(self) -> bool:
        """Whether there is no finding, and nothing was left unjudged."""
        return self._handle.passed

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings, in the order of execution."""
        return [_presentation.from_saved(Finding, saved) for saved in self._saved["findings"]]

    @property
    def steps(self) -> list[dict[str, Any]]:
        """The figures of each result that was examined."""
        return list(self._saved["steps"])

    @property
    def notes(self) -> list[str]:
        """What could not be examined, and anything else that qualifies the result."""
        return list(self._saved["notes"])

    @property
    def keep_f32(self) -> list[str]:
        """The patterns of the nodes to keep in `f32`, if half precision breaks the model."""
        return list(self._saved["keep_f32"])

    @property
    def generation(self) -> dict[str, Any] | None:
        """If there was a prompt: the new `tokens`, their `text`, and the token of the first `fault`."""
        return self._saved.get("generation")

    def to_dict(self) -> dict[str, Any]:
        """Every field of the saved diagnosis, as `docs/debugging.md` describes them."""
        saved: dict[str, Any] = json.loads(self._handle.json())
        return saved

    def to_html(self) -> str:
        """The page, which works offline."""
        return self._handle.html()

    def to_pandas(self, by: Literal["finding", "step", "node"] = "finding") -> "pd.DataFrame":
        """A row for each finding, each step that was examined, or each node that a check ran alone."""
        if by == "finding":
            rows = [vars(finding) for finding in self.findings]
            return _presentation.data_frame(rows, _presentation.columns_of(Finding))
        if by == "step":
            return _presentation.data_frame(self.steps, _STEP_COLUMNS)
        if by == "node":
            return _presentation.data_frame(self._saved["nodes"], _STEP_COLUMNS)
        raise InvalidError(f'by is "finding", "step" or "node", not {by!r}')

    def save(self, path: FilePath) -> None:
        """Writes the page as `.html`, or the findings and figures as `.json`."""
        _presentation.save(path, {".html": self._handle.html, ".json": self._handle.json})

    def __bool__(self) -> bool:
        """Without this, `assert kernscope.check(model)` could never fail."""
        return self.passed

    def __repr__(self) -> str:
        return self._handle.text()

    def _repr_html_(self) -> str:
        return _presentation.frame(self.to_html())


@dataclass(frozen=True)
class Reproducer:
    """The smallest model that `reduce` found to show a finding. It prints as the note saved with it."""

    folder: Path
    """Where it is saved, in the layout of ONNX's tests. Every task takes this as its model."""
    nodes: list[str]
    """The names of the nodes that are left."""
    finding: Finding
    note: str

    def __repr__(self) -> str:
        return f"{self.note}\n\nSaved in {self.folder}"
