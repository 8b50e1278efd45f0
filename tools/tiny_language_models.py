"""Writes a seeded language model of two small layers in each form that exporters use.

Each folder has the files of one export, under optimum's names. Its `logits.npy` has ONNX Runtime's logits
after each start of the text in `inputs.json`, from runs without a cache, for each source of an encoder.
"""

import argparse
import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

VOCABULARY = 50
WIDTH = 32
HEADS = 4
HEAD_SIZE = 8
LAYERS = 2
# More than the 256 rows that a cache starts with.
CONTEXT = 270
SHORT_CONTEXT = 20
WINDOW = 9
DISTANCES = 6
FEATURES = 5
FRAMES = 7
TAPS = 3
LOWEST = -3e4
CONTRIB = {
    "CausalConvWithState",
    "GroupQueryAttention",
    "LinearAttention",
    "MatMulNBits",
    "MultiHeadAttention",
}

Argument = str | int | float | list[int] | NDArray[Any]
Attribute = int | str | list[int] | TensorProto | onnx.GraphProto


@dataclass(frozen=True)
class Form:
    # From an "input", a "range" or a "slice" that starts at the past's length, or a sum of the "mask".
    # With "branch" they are an input, and the total length picks one of two tables.
    # With "three axes" the input has them for time, height and width.
    positions: str = ""
    # "spelled", "merged heads", "Attention", "GroupQueryAttention" or "MultiHeadAttention", or none.
    attention: str = "spelled"
    # Each layer also carries states: in "operators" as the model builder writes them, or of a "spelled"
    # convolution. A "switched" one ignores its state unless it gets just one token.
    states: str = ""
    # "compared" positions, a "window" of them, a triangle "appended" to zeros, or none.
    causality: str = "compared"
    # "alibi" or "relative".
    bias: str = ""
    # "f32", "f16", "int8" or "4 bits".
    weights: str = "f32"
    # "one" with a past, "plain" without, or "several": the pair and the merged one.
    files: str = "one"
    # "tokens" or "features".
    encoder: str = ""
    takes_mask: bool = True
    last_logits_only: bool = False
    has_nan_positions: bool = False


FORMS = {
    "position_ids": Form(positions="input", causality="window"),
    "counted_positions": Form(positions="range"),
    "summed_mask": Form(positions="mask", attention="merged heads", causality="appended"),
    "alibi": Form(bias="alibi"),
    "standard_attention": Form(positions="range", attention="Attention"),
    "two_tables": Form(positions="branch"),
    "nan_after_short_context": Form(positions="range", has_nan_positions=True),
    "grouped": Form(attention="GroupQueryAttention"),
    "four_bits": Form(attention="GroupQueryAttention", weights="4 bits", last_logits_only=True),
    "multi_head": Form(positions="input", attention="MultiHeadAttention"),
    "hybrid_operators": Form(positions="three axes", attention="GroupQueryAttention", states="operators"),
    "hybrid_spelled": Form(positions="range", states="spelled"),
    "hybrid_switched": Form(positions="input", states="switched"),
    "hybrid_sliding": Form(positions="input", attention="MultiHeadAttention", states="spelled"),
    "only_states": Form(attention="", states="operators", takes_mask=False),
    "half": Form(positions="input", weights="f16"),
    "int8": Form(positions="input", weights="int8"),
    "plain": Form(positions="range", files="plain"),
    "two_stages": Form(positions="input", files="several"),
    "translator": Form(bias="relative", files="several", encoder="tokens", takes_mask=False),
    "transcriber": Form(positions="slice", files="several", encoder="features", takes_mask=False),
    "plain_translator": Form(bias="relative", files="plain", encoder="tokens", takes_mask=False),
    "masked_language_model": Form(positions="range", causality="", files="plain"),
    "masked_with_operator": Form(attention="Attention", bias="relative", causality="", files="plain"),
    # Its operator appends to the cache itself, and its positions count the cache's rows.
    "counts_padding": Form(positions="range", attention="MultiHeadAttention"),
}


class Graph:
    """Collects nodes. An argument that is not a name becomes a constant."""

    def __init__(self, form: Form, prefix: str) -> None:
        self.form = form
        self.prefix = prefix
        self.floats = np.dtype(np.float16 if form.weights == "f16" else np.float32)
        self.float_type = helper.np_dtype_to_tensor_dtype(self.floats)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self.outputs: list[onnx.ValueInfoProto] = []

    def __call__(self, operator: str, *arguments: Argument, **attributes: Attribute) -> str:
        return self.several(1, operator, *arguments, **attributes)[0]

    def several(self, count: int, operator: str, *arguments: Argument, **attributes: Attribute) -> list[str]:
        inputs = [self.name_of(argument) for argument in arguments]
        name = f"{self.prefix}/{operator}_{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        domain = "com.microsoft" if operator in CONTRIB else ""
        self.nodes.append(helper.make_node(operator, inputs, outputs, name, None, domain, None, **attributes))
        return outputs

    def name_of(self, argument: Argument) -> str:
        if isinstance(argument, str):
            return argument
        value = np.asarray(argument, self.floats if isinstance(argument, float) else None)
        return self("Constant", value=numpy_helper.from_array(value))

    def input(self, name: str, element_type: int, *dims: int | str) -> str:
        self.inputs[name] = helper.make_tensor_value_info(name, element_type, ["batch", *dims])
        return name

    def output(self, name: str, value: str, *dims: int | str) -> None:
        producer = next(node for node in self.nodes if value in node.output)
        self.nodes.append(helper.make_node("Identity", [value], [name], f"{producer.name}/{name}"))
        self.outputs.append(helper.make_tensor_value_info(name, self.float_type, ["batch", *dims]))

    def size(self, tensor: str, axis: int) -> str:
        return self("Gather", self("Shape", tensor), axis)

    def vector(self, *sizes: str | int) -> str:
        return self("Concat", *(self("Unsqueeze", size, [0]) for size in sizes), axis=0)

    def weight(self, name: str, *shape: int, deviation: float = 1.0) -> NDArray[Any]:
        return (
            np.random.default_rng(zlib.crc32(name.encode())).normal(0, deviation, shape).astype(self.floats)
        )

    def project(self, name: str, x: str, columns: int, rows: int = WIDTH) -> str:
        matrix = self.weight(name, rows, columns, deviation=1.2 / rows**0.5)
        if self.form.weights == "4 bits":
            levels = np.random.default_rng(zlib.crc32(name.encode())).integers(
                0, 256, (columns, 1, 16), np.uint8
            )
            return self("MatMulNBits", x, levels, matrix[0] / 4, K=rows, N=columns, bits=4, block_size=32)
        if self.form.weights == "int8":
            codes, scale, zero_point = self.several(3, "DynamicQuantizeLinear", x)
            sums = self("MatMulInteger", codes, np.round(matrix * 50).astype(np.int8), zero_point)
            return self("Mul", self("Cast", sums, to=TensorProto.FLOAT), self("Div", scale, 50.0))
        return self("MatMul", x, matrix)

    def split_heads(self, x: str, heads: int) -> str:
        return self("Transpose", self("Reshape", x, [0, 0, heads, HEAD_SIZE]), perm=[0, 2, 1, 3])

    def attend(self, q: str, k: str, v: str, mask: str) -> str:
        if self.form.attention == "Attention":
            return self.merge_heads(self("Attention", q, k, v, mask))
        scores = self("MatMul", q, self("Transpose", k, perm=[0, 1, 3, 2]))
        scores = self("Mul", scores, HEAD_SIZE**-0.5)
        if mask:
            scores = self("Add", scores, mask)
        if self.form.attention == "merged heads":
            merged = self("Reshape", scores, self.vector(-1, self.size(q, 2), self.size(k, 2)))
            weights = self("Reshape", self("Softmax", merged), self("Shape", scores))
        else:
            weights = self("Softmax", scores)
        return self.merge_heads(self("MatMul", weights, v))

    def merge_heads(self, x: str) -> str:
        return self("Reshape", self("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def hiding(self, mask: str) -> str:
        """A mask of padding, as a bias on the scores."""
        visible = self("Cast", self("Unsqueeze", mask, [1, 2]), to=TensorProto.BOOL)
        return self("Where", visible, 0.0, LOWEST)

    def proto(self) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.prefix, list(self.inputs.values()), self.outputs)


class Encoder(Graph):
    def __init__(self, form: Form) -> None:
        super().__init__(form, "encoder")
        if form.encoder == "tokens":
            ids = self.input("input_ids", TensorProto.INT64, "source")
            x = self("Gather", self.weight("words", VOCABULARY, WIDTH), ids)
            mask = self.hiding(self.input("attention_mask", TensorProto.INT64, "source"))
        else:
            features = self.input("input_features", TensorProto.FLOAT, FEATURES, FRAMES)
            x = self.project("frames", self("Transpose", features, perm=[0, 2, 1]), WIDTH, FEATURES)
            mask = ""
        q, k, v = (self.split_heads(self.project(f"encoder.{part}", x, WIDTH), HEADS) for part in "qkv")
        self.output("last_hidden_state", self("Add", x, self.attend(q, k, v, mask)), "source", WIDTH)


class Decoder(Graph):
    def __init__(self, form: Form, has_past: bool, is_causal: bool = True) -> None:
        """Without `is_causal`, it is as if traced on one token, which needs no causal mask."""
        super().__init__(form, "later" if has_past else "first")
        self.has_past = has_past
        self.key_heads = HEADS if form.attention == "MultiHeadAttention" else 2
        ids = self.input("input_ids", TensorProto.INT64, "new")
        self.new = self.size(ids, 1)
        has_keys = has_past and form.attention
        self.past = self.size(self.past_of("0", "key"), 2) if has_keys else self.name_of(0)
        self.total = self("Add", self.past, self.new)
        self.mask = self.input("attention_mask", TensorProto.INT64, "total") if form.takes_mask else ""

        x = self("Gather", self.weight("words", VOCABULARY, WIDTH), ids)
        if form.positions:
            x = self("Add", x, self.places())
        bias = self.score_bias(is_causal)
        for layer in map(str, range(LAYERS)):
            if form.states:
                x = self("Add", x, self.convolution(layer, x))
            if form.states == "operators":
                x = self("Add", x, self.recurrence(layer, x))
            if form.attention:
                x = self("Add", x, self.project(f"{layer}.out", self.self_attention(layer, x, bias), WIDTH))
            if form.encoder:
                x = self("Add", x, self.cross_attention(layer, x))
            x = self("Tanh", x)
        if form.last_logits_only:
            x = self("Slice", x, [-1], [CONTEXT], [1])
        self.output("logits", self.project("head", x, VOCABULARY), "rows", VOCABULARY)
        self.outputs.insert(0, self.outputs.pop())

    def suffix(self, layer: str, part: str) -> str:
        return f"{layer}.decoder.{part}" if self.form.encoder else f"{layer}.{part}"

    def past_of(self, layer: str, part: str) -> str:
        name = f"past_key_values.{self.suffix(layer, part)}"
        return self.input(name, self.float_type, self.key_heads, "past", HEAD_SIZE)

    def places(self) -> str:
        table = self.weight("places", CONTEXT, WIDTH)
        if self.form.has_nan_positions:
            table[SHORT_CONTEXT:] = np.nan
        match self.form.positions:
            case "input":
                return self("Gather", table, self.input("position_ids", TensorProto.INT64, "new"))
            case "three axes":
                dims: list[int | str] = [3, "batch", "new"]
                self.inputs["position_ids"] = helper.make_tensor_value_info(
                    "position_ids", TensorProto.INT64, dims
                )
                return self("ReduceMean", self("Gather", table, "position_ids"), [0], keepdims=0)
            case "branch":
                tables = {
                    "then_branch": self.branch(table),
                    "else_branch": self.branch(-table[:SHORT_CONTEXT]),
                }
                chosen = self("If", self("Greater", self.total, SHORT_CONTEXT), **tables)
                return self("Gather", chosen, self.input("position_ids", TensorProto.INT64, "new"))
            case "range":
                return self("Gather", table, self("Range", self.past, self.total, 1))
            case "slice":
                return self("Slice", table, self.vector(self.past), self.vector(self.total))
            case _:
                positions = self("Sub", self("CumSum", self.mask, 1), 1)
                last = self("Slice", positions, self.vector(self("Neg", self.new)), [CONTEXT], [1])
                return self("Gather", table, last)

    def branch(self, table: NDArray[Any]) -> onnx.GraphProto:
        inner = Graph(self.form, f"table_{len(table)}")
        result = helper.make_tensor_value_info(inner.name_of(table), self.float_type, None)
        return helper.make_graph(inner.nodes, inner.prefix, [], [result])

    def score_bias(self, is_causal: bool) -> str:
        keys = self("Range", 0, self.total, 1)
        queries = self("Add", self("Range", 0, self.new, 1), self.past)
        distances = self("Sub", self("Unsqueeze", queries, [1]), keys)
        terms = [self.causal_mask(distances)] if is_causal and self.form.causality else []
        if self.mask:
            # transformers picks the entries of the mask by their flat index.
            rows = self("Unsqueeze", self("Range", 0, self.size(self.mask, 0), 1), [1])
            flat = self("Add", self("Mul", rows, self.size(self.mask, 1)), keys)
            terms.append(self.hiding(self("Gather", self("Reshape", self.mask, [-1]), flat)))
        if self.form.bias == "alibi":
            counts = self("Cast", self("CumSum", self.mask, 1), to=self.float_type)
            slopes = np.geomspace(0.5, 0.01, HEADS, dtype=self.floats).reshape(HEADS, 1, 1)
            terms.append(self("Mul", self("Unsqueeze", counts, [1, 2]), slopes))
        if self.form.bias == "relative":
            buckets = self("Clip", distances, 0, DISTANCES - 1)
            by_head = self("Gather", self.weight("distances", DISTANCES, HEADS), buckets)
            terms.append(self("Transpose", by_head, perm=[2, 0, 1]))
        return self("Sum", *terms) if terms else ""

    def causal_mask(self, distances: str) -> str:
        if self.form.causality == "appended":
            lowest = self("Expand", LOWEST, self.vector(self.new, self.new))
            zeros = self("Expand", 0.0, self.vector(self.new, self.past))
            return self("Concat", zeros, self("Trilu", lowest, 1), axis=1)
        visible = self("GreaterOrEqual", distances, 0)
        if self.form.causality == "window":
            visible = self("And", visible, self("Less", distances, WINDOW))
        return self("Where", visible, 0.0, LOWEST)

    def convolution(self, layer: str, x: str) -> str:
        channels = self("Transpose", x, perm=[0, 2, 1])
        taps = self.weight(f"{layer}.taps", WIDTH, 1, TAPS, deviation=0.5)
        suffix = f".{layer}.conv" if self.form.states == "operators" else f"_conv.{layer}"
        past = self.input(f"past{suffix}", self.float_type, WIDTH, TAPS - 1)
        if self.form.states == "operators":
            y, present = self.several(2, "CausalConvWithState", channels, taps, "", past)
        else:
            if self.form.states == "switched":
                past = self("Mul", past, self("Cast", self("Equal", self.new, 1), to=self.float_type))
            joined = self("Concat", past, channels, axis=2)
            y = self("Conv", joined, taps, group=WIDTH)
            present = self("Slice", joined, [1 - TAPS], [2 * CONTEXT], [2])
        self.output(f"present{suffix}", present, WIDTH, TAPS - 1)
        return self("Transpose", y, perm=[0, 2, 1])

    def recurrence(self, layer: str, x: str) -> str:
        q, k, v = (self("Tanh", self.project(f"{layer}.linear.{part}", x, WIDTH)) for part in "qkv")
        decay = self("Neg", self("Sigmoid", self.project(f"{layer}.decay", x, HEADS)))
        dims = (HEADS, HEAD_SIZE, HEAD_SIZE)
        past = self.input(f"past.{layer}.recurrent", self.float_type, *dims)
        settings: dict[str, Attribute] = {"q_num_heads": HEADS, "kv_num_heads": HEADS, "update_rule": "gated"}
        y, present = self.several(2, "LinearAttention", q, k, v, past, decay, **settings)
        self.output(f"present.{layer}.recurrent", present, *dims)
        return y

    def self_attention(self, layer: str, x: str, bias: str) -> str:
        q = self.project(f"{layer}.q", x, WIDTH)
        new = [self.project(f"{layer}.{part}", x, self.key_heads * HEAD_SIZE) for part in "kv"]
        past = [self.past_of(layer, part) for part in ("key", "value")] if self.has_past else []
        if self.form.attention in CONTRIB:
            y, *present = self.fused_attention(q, new, past)
        else:
            present = [self.split_heads(rows, self.key_heads) for rows in new]
            if past:
                present = [self("Concat", *pair, axis=2) for pair in zip(past, present, strict=True)]
            k, v = map(self.repeat_heads, present)
            y = self.attend(self.split_heads(q, HEADS), k, v, bias)
        if self.form.files != "plain":
            for part, value in zip(("key", "value"), present, strict=True):
                self.output(f"present.{self.suffix(layer, part)}", value, self.key_heads, "total", HEAD_SIZE)
        return y

    def fused_attention(self, q: str, new: list[str], past: list[str]) -> list[str]:
        mask = self("Cast", self.mask, to=TensorProto.INT32)
        if self.form.attention == "MultiHeadAttention":
            operands = [q, *new, "", mask, "", *past]
            return self.several(3, "MultiHeadAttention", *operands, num_heads=HEADS, unidirectional=1)
        lasts = self("Sub", self("ReduceSum", mask, [1], keepdims=0), np.array(1, np.int32))
        total = self("Cast", self.size(self.mask, 1), to=TensorProto.INT32)
        operands = [q, *new, *past, lasts, total]
        return self.several(3, "GroupQueryAttention", *operands, num_heads=HEADS, kv_num_heads=self.key_heads)

    def repeat_heads(self, x: str) -> str:
        batch, keys = self.size(x, 0), self.size(x, 2)
        split = self.vector(batch, self.key_heads, HEADS // self.key_heads, keys, self.size(x, 3))
        repeated = self("Expand", self("Unsqueeze", x, [2]), split)
        return self("Reshape", repeated, self.vector(batch, HEADS, keys, HEAD_SIZE))

    def cross_attention(self, layer: str, x: str) -> str:
        cached = []
        for part in "key", "value":
            name = f"{layer}.encoder.{part}"
            if self.has_past:
                cached.append(
                    self.input(f"past_key_values.{name}", self.float_type, HEADS, "source", HEAD_SIZE)
                )
                continue
            states = self.input("encoder_hidden_states", self.float_type, "source", WIDTH)
            cached.append(self.split_heads(self.project(name, states, WIDTH), HEADS))
            if self.form.files != "plain":
                self.output(f"present.{name}", cached[-1], HEADS, "source", HEAD_SIZE)
        mask = ""
        if self.form.encoder == "tokens":
            mask = self.hiding(self.input("encoder_attention_mask", TensorProto.INT64, "source"))
        q = self.split_heads(self.project(f"{layer}.cross", x, WIDTH), HEADS)
        return self.attend(q, cached[0], cached[1], mask)


def merged(first: Decoder, later: Decoder) -> onnx.GraphProto:
    """Both decoders under an `If`. As in optimum, the later one gives an empty cache of cross-attention."""
    by_name = {output.name: output for output in later.outputs}
    for output in first.outputs:
        if output.name not in by_name:
            later.output(
                output.name, later.name_of(np.zeros((0, HEADS, 1, HEAD_SIZE), np.float32)), "a", "b", "c"
            )
            by_name[output.name] = later.outputs[-1]
    later.outputs = [by_name[output.name] for output in first.outputs]
    branches: dict[str, Any] = {
        "then_branch": helper.make_graph(later.nodes, "later", [], later.outputs),
        "else_branch": helper.make_graph(first.nodes, "first", [], first.outputs),
    }
    names = [output.name for output in first.outputs]
    choice = helper.make_node("If", ["use_cache_branch"], names, "choice", **branches)
    flag = helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])
    inputs = [*(first.inputs | later.inputs).values(), flag]
    return helper.make_graph([choice], "merged", inputs, first.outputs)


def memoryless() -> onnx.GraphProto:
    """A decoder whose logits are always the same, but not finite after two tokens that they rule out."""
    graph = Graph(Form(), "memoryless")
    table = np.tile(graph.weight("logits", VOCABULARY), (VOCABULARY, 1))
    table[:, -2:] = -np.inf
    table[-1] = np.nan
    table[-2, 0] = np.inf
    logits = graph("Gather", table, graph.input("input_ids", TensorProto.INT64, "new"))
    graph.output("logits", logits, "new", VOCABULARY)
    return graph.proto()


def model(graph: onnx.GraphProto) -> bytes:
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString())


def files_of(form: Form) -> dict[str, bytes]:
    if form.files == "several":
        graphs = {
            "decoder_model": Decoder(form, has_past=False).proto(),
            "decoder_with_past_model": Decoder(form, has_past=True, is_causal=False).proto(),
            "decoder_model_merged": merged(Decoder(form, has_past=False), Decoder(form, has_past=True)),
        }
    else:
        name = "decoder_model" if form.encoder else "model"
        graphs = {name: Decoder(form, has_past=form.files == "one").proto()}
    if form.encoder:
        graphs["encoder_model"] = Encoder(form).proto()
    return {f"{name}.onnx": model(graph) for name, graph in graphs.items()}


def run(session: onnxruntime.InferenceSession, available: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """The first output. An input that is not available is an empty past, or a state of zeros."""
    feeds = {}
    for port in session.get_inputs():
        if port.name in available:
            feeds[port.name] = available[port.name]
        else:
            sizes = [0 if size == "past" else size for size in port.shape[1:]]
            feeds[port.name] = np.zeros([1, *sizes], np.float32)
    return np.asarray(session.run(None, feeds)[0])


def start_session(graph: Graph) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model(graph.proto()), options)


def reference_logits(form: Form, inputs: dict[str, Any]) -> NDArray[np.float32]:
    """`[sources, tokens, vocabulary]`. A model in `f16` is judged by one in `f32`."""
    form = replace(form, weights="f32") if form.weights == "f16" else form
    encoded: list[dict[str, NDArray[Any]]] = [{}]
    if form.encoder:
        encoder = start_session(Encoder(form))
        encoded = []
        for tokens, features in zip(inputs["sources"], inputs["features"], strict=True):
            ids = np.array([tokens])
            frames = np.array(features, np.float32).reshape(1, FEATURES, FRAMES)
            states = run(
                encoder, {"input_ids": ids, "attention_mask": np.ones_like(ids), "input_features": frames}
            )
            encoded.append({"encoder_hidden_states": states, "encoder_attention_mask": np.ones_like(ids)})

    decoder = start_session(Decoder(form, has_past=form.attention in CONTRIB))

    def logits_after(length: int, from_encoder: dict[str, NDArray[Any]]) -> NDArray[Any]:
        ids = np.array([inputs["text"][:length]])
        positions = np.tile(np.arange(length), (3, 1, 1) if form.positions == "three axes" else (1, 1))
        own = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": positions}
        return np.asarray(run(decoder, own | from_encoder)[0, -1])

    lengths = range(1, CONTEXT + 1)
    return np.array([[logits_after(length, source) for length in lengths] for source in encoded], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    random = np.random.default_rng(0)
    inputs = {
        "text": random.integers(VOCABULARY, size=CONTEXT).tolist(),
        "sources": [random.integers(VOCABULARY, size=length).tolist() for length in (3, 40)],
        "features": random.normal(size=(2, FEATURES * FRAMES)).tolist(),
    }
    for name, form in FORMS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for file, contents in files_of(form).items():
            (folder / name / file).write_bytes(contents)
        np.save(folder / name / "logits.npy", reference_logits(form, inputs))
    (folder / "memoryless.onnx").write_bytes(model(memoryless()))
    (folder / "inputs.json").write_text(json.dumps(inputs), encoding="utf-8")


if __name__ == "__main__":
    main()
