"""Where the time of a run goes."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _native, _presentation
from ._errors import InvalidError
from ._options import FilePath

if TYPE_CHECKING:
    import pandas as pd

Grouping: TypeAlias = Literal["kernel", "operator", "layer", "node"]


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """One step of a run."""

    name: str = ""
    """The operator with all that is fused into it, such as `MatMul+Add+Gelu`."""
    op: str = ""
    """The main operator."""
    time_ms: float | None = None
    """Its median time, unless that could not be measured."""
    doubt_ms: float | None = None
    """How far the time may be off, if it is a mean of coarse timestamps."""
    clock: str = ""
    """`gpu` or `host` for the clock that took the time, or else why there is none."""
    nodes: list[str] = field(default_factory=list)
    """The model's nodes whose work it does."""
    layer: str = ""
    """The scopes and layers that it is in, joined by `/`."""
    module: str = ""
    """The PyTorch module that its main node came from, such as `layers.3.mlp`, if the model says."""
    location: str = ""
    """That node's file and line of Python, if the model says."""
    caller: str | None = None
    """The file and line that asked for it, within `Device.profile`."""
    input_shapes: list[tuple[int, ...]] = field(default_factory=list)
    output_shapes: list[tuple[int, ...]] = field(default_factory=list)
    flops: int = 0
    bytes: int = 0
    """The memory traffic that it must cause."""
    bound: str | None = None
    """What limits it: `compute`, `memory` or `launch`."""
    winnable_ms: float | None = None
    """Its time beyond that limit."""
    on_host: str | None = None
    """Why no kernel of the device took the work, if the host did it instead."""
    bytes_added: int | None = None
    """The growth in bytes in use while it ran, within `Device.profile`."""
    tensors_added: int | None = None
    """The growth in live tensors while it ran, within `Device.profile`."""


@dataclass(frozen=True, kw_only=True)
class Advice:
    """A change that the model's owner could make."""

    kind: str
    """Which change it is, such as `half_precision`."""
    title: str
    detail: str
    """What the profile shows."""
    action: str
    """The command's flag, or the edit to make."""
    winnable_ms: float | None
    """An estimate of the time that it would save, unless the gain is in memory or on another device."""


@dataclass(frozen=True, kw_only=True)
class WhatIfTrial:
    """A change to the model, as it was measured. One that failed has no figures."""

    option: str
    time_ms: float | None
    error: float | None
    """The largest error in any output, relative to the size of its row."""
    note: str
    """Which output has that error, or why the trial failed."""


class Report:
    """A profile. It prints as in the terminal, and shows its page in a notebook."""

    def __init__(self, handle: _native.ReportHandle) -> None:
        self._saved_handle = handle

    @staticmethod
    def load(path: FilePath) -> "Report":
        """Reads a profile that `save` or the command wrote as JSON."""
        return Report(_native.ReportHandle.read(path))

    @property
    def _handle(self) -> _native.ReportHandle:
        return self._saved_handle

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return self.to_dict()

    @property
    def device(self) -> str:
        """The name of the device."""
        return str(self._saved["device"])

    @property
    def wall_ms(self) -> float:
        """The time of a whole run."""
        return float(self._saved["wall_ms"])

    @property
    def peak_bytes(self) -> int:
        """The most bytes that were in use on the device."""
        return int(self._saved["peak_bytes"])

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The kernels, in the order in which they started."""
        return [_presentation.from_saved(Kernel, row) for row in self._kernel_rows()]

    @property
    def advice(self) -> list[Advice]:
        """What to change in the model, with the largest gain first."""
        return [_presentation.from_saved(Advice, row) for row in self._saved.get("advice", [])]

    @property
    def what_if(self) -> list[WhatIfTrial]:
        """The trials of `profile(..., what_if=True)`, starting with the model as it is."""
        return [_presentation.from_saved(WhatIfTrial, row) for row in self._saved.get("what_if", [])]

    @property
    def generation(self) -> dict[str, Any] | None:
        """If there was a prompt: the rates and their limits, the cache's size, and the `prefill`."""
        return self._saved.get("generation")

    def to_text(self, by: Grouping | None = None, width: int | None = None) -> str:
        """What the command prints. `by` gives one table, with nothing cut from it."""
        return self._handle.text(by, _presentation.text_width(width))

    def to_dict(self) -> dict[str, Any]:
        """Every field of the saved profile, as `docs/profiling.md` describes them."""
        saved: dict[str, Any] = json.loads(self._handle.json())
        return saved

    def to_html(self) -> str:
        """The page, which works offline."""
        return self._handle.html()

    def to_pandas(self, by: Grouping = "kernel") -> "pd.DataFrame":
        """A row for each kernel, operator, layer or node."""
        if by == "kernel":
            rows = [vars(kernel) for kernel in self.kernels]
            return _presentation.data_frame(rows, _presentation.columns_of(Kernel))
        if by == "operator":
            return _presentation.data_frame(
                self._operator_rows(), ["op", "kernels", "time_ms", "flops", "bytes"]
            )
        if by == "layer":
            layers = zip(self._saved["layers"], self._layer_paths(), strict=True)
            rows = [{**layer, "layer": path} for layer, path in layers]
            return _presentation.data_frame(rows, ["layer", "kernels", "time_ms", "winnable_ms"])
        if by == "node":
            rows = [_node_row(node) for node in self._saved["source_nodes"]]
            return _presentation.data_frame(rows, ["name", "op", "fate", "kernels"])
        raise InvalidError(f'by is "kernel", "operator", "layer" or "node", not {by!r}')

    def save(self, path: FilePath) -> None:
        """Writes the page as `.html`, a Chrome trace as `.trace.json`, or the profile as `.json`."""
        handle = self._handle
        _presentation.save(path, {".html": handle.html, ".trace.json": handle.trace, ".json": handle.json})

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return _presentation.frame(self.to_html())

    def _layer_paths(self) -> list[str]:
        paths: list[str] = []
        for layer in self._saved["layers"]:
            parent = layer["parent"]
            paths.append(layer["name"] if parent is None else f"{paths[parent]}/{layer['name']}")
        return paths

    def _kernel_rows(self) -> list[dict[str, Any]]:
        layer_paths = self._layer_paths()
        rows = []
        for saved in self._saved["kernels"]:
            row = dict(saved)
            row["layer"] = "" if saved["layer"] is None else layer_paths[saved["layer"]]
            row["input_shapes"] = [tuple(tensor["shape"]) for tensor in saved["inputs"]]
            row["output_shapes"] = [tuple(tensor["shape"]) for tensor in saved["outputs"]]
            rows.append(row)
        return rows

    def _operator_rows(self) -> list[dict[str, Any]]:
        by_operator = defaultdict(list)
        for kernel in self.kernels:
            by_operator[kernel.op].append(kernel)
        rows: list[dict[str, Any]] = [
            {
                "op": op,
                "kernels": len(kernels),
                "time_ms": sum(kernel.time_ms or 0.0 for kernel in kernels),
                "flops": sum(kernel.flops for kernel in kernels),
                "bytes": sum(kernel.bytes for kernel in kernels),
            }
            for op, kernels in by_operator.items()
        ]
        return sorted(rows, key=lambda row: row["time_ms"], reverse=True)


def _node_row(node: dict[str, Any]) -> dict[str, Any]:
    """A saved fate is a word, or else the indices of the kernels that do the node's work."""
    fate = node["fate"]
    if isinstance(fate, str):
        return {**node, "kernels": []}
    return {**node, "fate": "ran", "kernels": fate["ran"]}
