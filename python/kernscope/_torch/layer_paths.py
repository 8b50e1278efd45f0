"""Finds the layer that each node of an export came from, with either of PyTorch's exporters."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import onnx

# The layers that were running, outermost first, as in ("encoder", "layer.0", "attention").
LayerPath: TypeAlias = tuple[str, ...]

_NAME_SCOPES = "pkg.torch.onnx.name_scopes"
# What a loop over `self.layers[:12]` leaves in a name.
_SLICE = re.compile(r"\.slice\([^)]*\)\._modules")
# What the older exporter adds to a layer's name from its second call on.
_CALL_NUMBER = re.compile(r"_\d+$")
# How many modules may wrap the one that was exported, or the one that is compared with the export.
_MAX_WRAPPERS = 3


def step_for(qualified_name: str) -> str:
    """A layer's own part of its name, which starts at the last word that is no number: `layer.0`, `query`."""
    words = qualified_name.split(".")
    named = [position for position, word in enumerate(words) if not word.isdigit()]
    return ".".join(words[max(named, default=0) :])


def paths_of(nodes: "list[onnx.NodeProto]", called: set[LayerPath]) -> list[LayerPath]:
    """The innermost of the `called` layers that each node is in."""
    written = [_written_path(node) for node in nodes]
    distinct = set(written)

    def matched_steps(alignment: tuple[int, LayerPath]) -> int:
        skipped, start = alignment
        return sum(len(_innermost(start, path[skipped:], called)) - len(start) for path in distinct)

    # A wrapper on either side puts steps before every path on that side.
    alignments: list[tuple[int, LayerPath]] = [(skipped, ()) for skipped in range(_MAX_WRAPPERS + 1)]
    parents = {path[:-1] for path in called}
    alignments += [(0, parent) for parent in sorted(parents) if 0 < len(parent) <= _MAX_WRAPPERS]
    skipped, start = max(alignments, key=matched_steps)
    return [_innermost(start, path[skipped:], called) for path in written]


def enclosing(path: LayerPath) -> Iterator[LayerPath]:
    """The layer itself, and all that it is in."""
    for length in range(len(path), 0, -1):
        yield path[:length]


def _written_path(node: "onnx.NodeProto") -> LayerPath:
    for entry in node.metadata_props:
        if entry.key == _NAME_SCOPES:
            # The list is the qualified names of the running modules, and then the op's own name.
            try:
                *modules, _ = ast.literal_eval(entry.value)
            except (SyntaxError, TypeError, ValueError):
                return ()
            return tuple(step_for(_SLICE.sub("", str(name))) for name in modules if name)
    return tuple(node.name.split("/")[1:-1])


def _innermost(start: LayerPath, steps: LayerPath, called: set[LayerPath]) -> LayerPath:
    path = start
    for step in steps:
        spellings = [(*path, step), (*path, _CALL_NUMBER.sub("", step))]
        known = [spelling for spelling in spellings if spelling in called]
        if not known:
            break
        path = known[0]
    return path
