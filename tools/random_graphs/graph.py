"""A graph that grows by one node at a time. ONNX Runtime computes each node as it is added."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from oracle import Arrays, Oracle
from random_graphs.values import (
    BOOL,
    F16,
    F32,
    F64,
    I64,
    INTEGERS,
    Array,
    DType,
    Error,
    Value,
    disturb,
    random_array,
)

T = TypeVar("T")

OPSETS = [7, 9, 10, 11, 11, 12, 13, 13, 14, 15, 16, 17, 17, 18, 19, 20, 21, 22, 23, 24]
# Few of these fit a vector or a tile.
SIZES = [1, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 7, 8, 9, 13, 17, 33, 65, 130, 257]
MOST_ELEMENTS = 20_000


class UnsuitableError(Exception):
    """The node that was drawn cannot judge a runtime, so another is drawn."""


def require(condition: object) -> None:
    if not condition:
        raise UnsuitableError


class Graph:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.opset = self.choose(OPSETS)
        self.float: DType = self.choose([F32] * 7 + [F16] * 2 + [F64])
        # Both the relative and the absolute part.
        self.tolerance = 2e-2 if self.float == F16 else 1e-4
        self.nodes: list[onnx.NodeProto] = []
        self._sources: list[Value] = []
        self._inputs: list[Value] = []
        self._results: list[Value] = []
        self._extreme = self.chance(0.25)
        self._empty = self.chance(0.1)

    def choose(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def between(self, low: int, high: int) -> int:
        require(low <= high)
        return int(self.random.integers(low, high, endpoint=True))

    def each_between(self, low: int, high: int, count: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def maybe(self, option: T, since: int = 0) -> T | None:
        """An attribute or an input that is left out half of the time, and always before its opset."""
        return option if self.opset >= since and self.chance(0.5) else None

    def size(self) -> int:
        return 0 if self._empty and self.chance(0.2) else self.choose(SIZES)

    def axis(self, rank: int) -> int:
        return self.spell(self.between(0, rank - 1), rank)

    def axes(self, rank: int) -> list[int]:
        return [
            self.spell(int(axis), rank) for axis in self.random.permutation(rank)[: self.between(1, rank)]
        ]

    def spell(self, axis: int, rank: int) -> int:
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def dtype(self, kinds: str) -> DType:
        options: list[DType] = [self.float] * 20 + INTEGERS + [BOOL] * 2
        return self.choose([dtype for dtype in options if dtype.kind in kinds])

    def pick(self, kinds: str = "fiub", ranks: range = range(9), tame: bool = False) -> Value:
        """Mostly a recent result, so that chains form. `kinds` has NumPy's letters for its types."""
        known = [value for value in self._inputs + self._results if value.dtype.kind in kinds]
        known = [value for value in known if value.rank in ranks and (value.is_tame or not tame)]
        if known and self.chance(0.9):
            return known[-1] if self.chance(0.6) else self.choose(known)
        shape = [self.size() for _ in range(self.choose([*ranks, *(r for r in ranks if 1 <= r <= 4)]))]
        while np.prod(np.maximum(shape, 1)) > MOST_ELEMENTS / 8:
            shape[int(np.argmax(shape))] = self.between(1, 3)
        return self.fresh(self.dtype(kinds), shape, tame)

    def operand(self, dtype: DType, shape: list[int], tame: bool = True) -> Value:
        """A value of exactly this type, which may be one that the node already reads."""
        known = [value for value in self._inputs + self._results if value.is_tame or not tame]
        known = [value for value in known if (value.dtype, value.shape) == (dtype, shape)]
        return self.choose(known) if known and self.chance(0.6) else self.fresh(dtype, shape, tame)

    def broadcasting(self, other: Value, dtype: DType | None = None, tame: bool = False) -> Value:
        shape = other.shape
        if self.chance(0.6):
            shape = [self.choose([1, size, size if size != 1 else 3]) for size in shape]
            shape = [2, *shape] if self.chance(0.1) else shape[self.between(0, len(shape)) :]
        return self.operand(other.dtype if dtype is None else dtype, shape, tame)

    def fresh(self, dtype: DType, shape: list[int], tame: bool = True) -> Value:
        require(np.prod(shape) <= MOST_ELEMENTS)
        return self.given(random_array(self.random, dtype, shape, self._extreme and not tame), dtype)

    def given(self, values: ArrayLike, dtype: DType = I64) -> Value:
        """An input of the model or, less often, an initializer."""
        value = self.constant(values, dtype)
        if self.chance(0.7):
            self._inputs.append(value)
        return value

    def constant(self, values: ArrayLike, dtype: DType) -> Value:
        array = np.asarray(values, dtype)
        self._sources.append(Value(f"x{len(self._sources)}", array, (array, array)))
        return self._sources[-1]

    def add(
        self, op: str, inputs: Sequence[Value | None], error: Error = Error.NONE, **attributes: object
    ) -> Value:
        return self.add_many(op, inputs, 1, error, **attributes)[0]

    def add_many(
        self, op: str, inputs: Sequence[Value | None], count: int, error: Error, /, **attributes: object
    ) -> list[Value]:
        """Adds a node with `count` outputs, unless ONNX Runtime refuses it or it is ill-conditioned."""
        names = [value.name if value else "" for value in inputs]
        while not names[-1]:
            names.pop()
        outputs = [f"{op}{len(self._results) + index}" for index in range(count)]
        node = helper.make_node(op, names, outputs)
        node.attribute.extend(
            helper.make_attribute(*item) for item in attributes.items() if item[1] is not None
        )
        results = self._compute(node, list(dict.fromkeys(value for value in inputs if value)), error)
        require(
            all(value.array.size <= MOST_ELEMENTS and value.is_stable(self.tolerance) for value in results)
        )
        self.nodes.append(node)
        self._results += results
        return results

    def cast(self, x: Value, to: DType) -> Value:
        return self.add("Cast", [x], to=helper.np_dtype_to_tensor_dtype(to))

    def add_with_list(
        self, op: str, x: Value, name: str, items: list[int] | None, since: int, /, **attributes: object
    ) -> Value:
        """Adds a node with a list that was an attribute until it became the second input."""
        error = Error.SUM if op.startswith("Reduce") and op not in ("ReduceMax", "ReduceMin") else Error.NONE
        if self.opset < since or items is None:
            return self.add_many(op, [x], 1, error, **attributes, **{name: items})[0]
        return self.add_many(op, [x, self.given(items)], 1, error, **attributes)[0]

    def finish(self, shows: Callable[[], bool]) -> tuple[onnx.ModelProto, Arrays, Arrays]:
        """The model, its inputs and its outputs: the results that no node reads, and any others it shows."""
        read = {name for node in self.nodes for name in node.input}
        inputs = [value for value in self._inputs if value.name in read]
        weights = [value for value in self._sources if value.name in read and value not in inputs]
        outputs = [value for value in self._results if value.name not in read or shows()]
        model = self._model(self.nodes, inputs, list(map(declare, outputs)))
        model.graph.initializer.extend(numpy_helper.from_array(value.array, value.name) for value in weights)
        return model, {x.name: x.array for x in inputs}, {y.name: y.array for y in outputs}

    def _compute(self, node: onnx.NodeProto, inputs: list[Value], error: Error) -> list[Value]:
        model = self._model([node], inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
        versions: list[list[Array]] = [[value.array, *value.shadows] for value in inputs]
        feeds = [
            dict(zip([x.name for x in inputs], arrays, strict=True)) for arrays in zip(*versions, strict=True)
        ]
        try:
            oracle = Oracle(model.SerializeToString())
            exact, *shadows = map(oracle.run, feeds)
        except Exception as refusal:  # ONNX Runtime's errors have no base class of their own.
            raise UnsuitableError from refusal
        return [
            Value(name, array, disturb(self.random, [shadow[name] for shadow in shadows], error))
            for name, array in exact.items()
        ]

    def _model(
        self, nodes: list[onnx.NodeProto], inputs: list[Value], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(nodes, "random", list(map(declare, inputs)), outputs)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def declare(value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        value.name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
    )
