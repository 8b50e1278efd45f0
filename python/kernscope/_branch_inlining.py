"""Replaces an `If` by the branch that a run takes, since ONNX Runtime returns no tensor from inside one."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._onnx_file import graphs_in

if TYPE_CHECKING:
    import onnx


class Inliner:
    """Branches reuse names, so each tensor that is moved out of one gets a new name."""

    def __init__(self, graph: "onnx.GraphProto") -> None:
        self._graph = graph
        self._main_names = set(_defined_in(graph))
        self._branches = 0
        self._old_names: dict[str, str] = {}

    def names_in_model(self) -> dict[str, str]:
        """What the model calls each of the graph's tensors, unless that name would stand for several."""
        uses = Counter([*self._main_names, *self._old_names.values()])
        moved = {new: old for new, old in self._old_names.items() if uses[old] == 1}
        return {name: name for name in self._main_names} | moved

    def conditions(self) -> list[str]:
        """The tensors that decide the graph's own `If` nodes. Inlining those may bring others up."""
        return [node.input[0] for node in self._graph.node if _is_if(node)]

    def inline(self, is_true: dict[str, bool]) -> None:
        nodes: list[onnx.NodeProto] = []
        for node in self._graph.node:
            nodes += self._taken_nodes(node, is_true[node.input[0]]) if _is_if(node) else [node]
        self._graph.ClearField("node")
        self._graph.node.extend(nodes)

    def _taken_nodes(self, node: "onnx.NodeProto", is_true: bool) -> "list[onnx.NodeProto]":
        import onnx

        wanted = "then_branch" if is_true else "else_branch"
        branch = next(attribute.g for attribute in node.attribute if attribute.name == wanted)
        self._branches += 1
        new_names = {name: f"{name} in branch {self._branches}" for name in _defined_in(branch)}
        self._old_names |= {new: old for old, new in new_names.items()}
        _rename(branch, new_names)
        self._graph.initializer.extend(branch.initializer)

        # Nodes' names need only differ within their own graph, and the run does not need them.
        for inner in branch.node:
            inner.ClearField("name")
        results = zip(branch.output, node.output, strict=True)
        copies = [
            onnx.helper.make_node("Identity", [result.name], [name]) for result, name in results if name
        ]
        return [*branch.node, *copies]


def _is_if(node: "onnx.NodeProto") -> bool:
    return node.op_type == "If" and node.domain in ("", "ai.onnx")


def _defined_in(graph: "onnx.GraphProto") -> Iterator[str]:
    yield from (port.name for port in graph.input)
    yield from (weight.name for weight in graph.initializer)
    yield from (name for node in graph.node for name in node.output if name)


def _rename(branch: "onnx.GraphProto", new_names: dict[str, str]) -> None:
    for graph in graphs_in(branch):
        for named in *graph.input, *graph.output, *graph.initializer, *graph.value_info:
            named.name = new_names.get(named.name, named.name)
        for node in graph.node:
            node.input[:] = [new_names.get(name, name) for name in node.input]
            node.output[:] = [new_names.get(name, name) for name in node.output]
