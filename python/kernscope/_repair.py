"""A model that has been repaired for half precision."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native, _presentation
from ._options import FilePath

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class RepairFigures:
    """The error, the size and the time of a model's file."""

    error: float
    """How far its outputs are from those in `f32` when each node runs alone, relative to their rows."""
    fused_error: float
    """The same in the real plan, whose fused kernels keep the values inside them in `f32`."""
    bytes: int
    time_ms: float


class Repair:
    """A model in mixed precision, with casts around the nodes that need `f32`. It prints as a report."""

    def __init__(self, handle: _native.RepairHandle) -> None:
        self._handle = handle
        self._fields: dict[str, Any] = json.loads(handle.json())

    @property
    def keep_f32(self) -> list[str]:
        """The patterns for the nodes that were found to need `f32`."""
        return list(self._fields["keep_f32"])

    @property
    def before(self) -> RepairFigures:
        """The figures of the model as it was."""
        return RepairFigures(**self._fields["before"])

    @property
    def after(self) -> RepairFigures:
        """The figures of the repaired model."""
        return RepairFigures(**self._fields["after"])

    @property
    def notes(self) -> list[str]:
        """What could not be checked."""
        return list(self._fields["notes"])

    def to_bytes(self) -> bytes:
        """The repaired model as the contents of one file, which can hold 2 GiB."""
        return self._handle.to_bytes()

    def to_pandas(self) -> "pd.DataFrame":
        """A row for the model before the repair, and one for after it."""
        rows = [{"model": when, **self._fields[when]} for when in ("before", "after")]
        return _presentation.data_frame(rows, ["model", *_presentation.columns_of(RepairFigures)])

    def save(self, path: FilePath) -> list[Path]:
        """Writes the model, and any external data as `PATH.data`, and lists those files.

        It refuses to replace a file of the original.
        """
        return self._handle.save(path)

    def __repr__(self) -> str:
        return self._handle.text()
