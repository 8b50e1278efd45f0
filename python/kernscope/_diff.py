"""What changed between two profiles."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native, _presentation
from ._options import FilePath

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Change:
    """The time of some work in two profiles."""

    name: str
    """The names of its kernels, and what they became if they differ."""
    source: str
    """The first few of its source nodes, or else the code that asked for it."""
    before_ms: float
    after_ms: float
    percent: float
    verdict: str
    """`slower`, `faster`, `same` if the difference is within the noise, or `removed` if the work is gone."""


class Diff:
    """A comparison of two profiles. It prints as in the terminal, and shows its page in a notebook."""

    def __init__(self, handle: _native.DiffHandle) -> None:
        self._handle = handle
        self._saved = self.to_dict()

    @property
    def changes(self) -> list[Change]:
        """Each set of kernels that do the same work, from the largest loss of time to the largest gain."""
        return [_presentation.from_saved(Change, saved) for saved in self._saved["changes"]]

    @property
    def run(self) -> Change | None:
        """The time of a whole run, if both profiles have one."""
        saved = self._saved["run"]
        return None if saved is None else _presentation.from_saved(Change, saved)

    @property
    def worst_percent(self) -> float | None:
        """The largest slowdown that is more than noise: of the run, of all kernels, or of one set of them."""
        return self._handle.worst_percent

    def fails_above(self, percent: float) -> bool:
        """Whether a kernel or a total is slower by more than this, and by more than noise."""
        return self.worst_percent is not None and self.worst_percent > percent

    def to_text(self, width: int | None = None) -> str:
        """What the command prints."""
        return self._handle.text(_presentation.text_width(width))

    def to_dict(self) -> dict[str, Any]:
        """Every figure of the comparison."""
        saved: dict[str, Any] = json.loads(self._handle.json())
        return saved

    def to_html(self) -> str:
        """The page, which works offline."""
        return self._handle.html()

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each change."""
        return _presentation.data_frame(self._saved["changes"], _presentation.columns_of(Change))

    def save(self, path: FilePath) -> None:
        """Writes the page as `.html`."""
        _presentation.save(path, {".html": self._handle.html})

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return _presentation.frame(self.to_html())
