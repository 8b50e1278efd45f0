"""Names a module's results by the tensors of its export that should equal them, for `against=module`.

An export does not say which tensor a layer returned. It must be one that the layer's nodes make and other
nodes read. Among those, shapes and order decide, and where they cannot, the nearest values do.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from .. import _messages, _onnx_file
from .._model import Model
from .._options import Array
from . import layer_paths
from .calling import Call
from .layer_paths import LayerPath
from .recording import LayerCall, Recording, record

if TYPE_CHECKING:
    import onnx

# Arrays that are further apart than this are not taken for each other on the strength of their values.
_UNRELATED = 0.5
# Outputs that are nearer than this show that the export computes what its source does.
_SAME = 1e-4
_SAME_IN_HALF_PRECISION = 1e-2


def results(
    module: torch.nn.Module, call: Call, model: Model, inputs: Mapping[str, Array]
) -> dict[str, Array]:
    recording = record(module, call)
    graph = _onnx_file.read(model, extra="torch", purpose="comparing with a torch module").graph
    leaving = _tensors_leaving_layers(graph, {layer.path for layer in recording.layers})
    ours = _our_values(model, inputs, {name for names in leaving.values() for name in names})

    output_names = [output.name for output in graph.output if output.name in ours]
    outputs = _pair_outputs(output_names, recording, ours)
    inner = _pair_layers(leaving, recording.layers, ours)
    if outputs and all(_is_same(ours[name], theirs) for name, theirs in outputs.items()):
        inner = {
            name: theirs
            for name, theirs in inner.items()
            if not _is_rearranged(ours[name], theirs, recording)
        }
    if recording.layers and not leaving:
        _messages.notice(
            "the model's nodes do not name the module's layers, so only its outputs are compared"
        )
    return inner | outputs


def _tensors_leaving_layers(graph: "onnx.GraphProto", called: set[LayerPath]) -> dict[LayerPath, list[str]]:
    """For each layer, the tensors that it makes and that are read outside it, in the order of the file."""
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    paths = layer_paths.paths_of(nodes, called)
    readers: dict[str, list[LayerPath]] = defaultdict(list)
    for node, path in zip(nodes, paths, strict=True):
        for name in node.input:
            readers[name].append(path)
    for output in graph.output:
        readers[output.name].append(())

    leaving: dict[LayerPath, list[str]] = defaultdict(list)
    for node, path in zip(nodes, paths, strict=True):
        for name, layer in itertools.product(node.output, layer_paths.enclosing(path)):
            if name and any(reader[: len(layer)] != layer for reader in readers[name]):
                leaving[layer].append(name)
    return dict(leaving)


def _our_values(model: Model, inputs: Mapping[str, Array], names: set[str]) -> dict[str, Array]:
    """The model's outputs, and the named tensors."""
    loading = replace(model._loading, keep=tuple(sorted(names)))
    values = Model._of(model._source, model.device, loading).run(inputs)
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _pair_outputs(names: list[str], recording: Recording, ours: Mapping[str, Array]) -> dict[str, Array]:
    if all(name in recording.named_outputs for name in names):
        return {name: recording.named_outputs[name] for name in names}
    if len(names) == len(recording.outputs):
        return dict(zip(names, recording.outputs, strict=True))
    # An export that left outputs out usually kept the first ones.
    by_position = dict(zip(names, recording.outputs, strict=False))
    by_position = {name: theirs for name, theirs in by_position.items() if theirs.shape == ours[name].shape}
    return by_position | _pair_nearest(names, recording.outputs, ours)


def _pair_layers(
    leaving: Mapping[LayerPath, list[str]], layers: list[LayerCall], ours: Mapping[str, Array]
) -> dict[str, Array]:
    calls_by_path: dict[LayerPath, list[list[Array]]] = defaultdict(list)
    for layer in layers:
        # A batch norm that has no nodes was folded into the layer before it.
        norm = layer.normalised_by
        is_folded = norm is not None and norm.path not in leaving
        calls_by_path[layer.path].append(norm.outputs if norm and is_folded else layer.outputs)

    paired: dict[str, Array] = {}
    # A tensor can leave several layers at once. The innermost comes last, and so decides.
    for path in sorted(leaving, key=len):
        calls = calls_by_path[path]
        names = [name for name in leaving[path] if name in ours]
        for kind in {_kind(output) for outputs in calls for output in outputs}:
            alike = [name for name in names if _kind(ours[name]) == kind]
            by_call = [[output for output in outputs if _kind(output) == kind] for outputs in calls]
            theirs = [output for outputs in by_call for output in outputs]
            if len(alike) == len(theirs) and all(len(outputs) <= 1 for outputs in by_call):
                paired.update(zip(alike, theirs, strict=True))
            else:
                paired.update(_pair_nearest(alike, theirs, ours))
    return paired


def _pair_nearest(
    names: Sequence[str], theirs: Sequence[Array], ours: Mapping[str, Array]
) -> dict[str, Array]:
    """Pairs the nearest two, then the nearest of the rest, and so on."""
    distances = [
        (_distance(ours[name], array), name, index) for name in names for index, array in enumerate(theirs)
    ]
    paired: dict[str, Array] = {}
    taken = set()
    for distance, name, index in sorted(distances):
        if distance < _UNRELATED and name not in paired and index not in taken:
            paired[name] = theirs[index]
            taken.add(index)
    return paired


def _is_rearranged(ours: Array, theirs: Array, recording: Recording) -> bool:
    """Whether the exporter moved work across a layer's end.

    Its tensor is then another layer's result, or has the right elements in another order.
    """
    if _is_same(ours, theirs):
        return False
    if _is_same(np.sort(ours, axis=None), np.sort(theirs, axis=None)):
        return True
    return any(_is_same(ours, output) for layer in recording.layers for output in layer.outputs)


def _kind(array: Array) -> tuple[tuple[int, ...], bool]:
    """The shape, and whether the elements are whole. An export may have other floats than its source."""
    return array.shape, array.dtype.kind in "biu"


def _is_same(ours: Array, theirs: Array) -> bool:
    is_half = 2 in (ours.dtype.itemsize, theirs.dtype.itemsize)
    return _distance(ours, theirs) <= (_SAME_IN_HALF_PRECISION if is_half else _SAME)


def _distance(ours: Array, theirs: Array) -> float:
    """The norm of the difference as a share of the norm of `theirs`. Equal infinities count for nothing."""
    if _kind(ours) != _kind(theirs):
        return math.inf
    left = ours.astype(np.float64).ravel()
    right = theirs.astype(np.float64).ravel()
    differs = left != right
    if not differs.any():
        return 0.0
    with np.errstate(all="ignore"):
        share = np.linalg.norm(left[differs] - right[differs]) / np.linalg.norm(right[np.isfinite(right)])
    return float(share) if np.isfinite(share) else math.inf
