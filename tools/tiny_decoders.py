"""Writes language models of one small layer: three that `Decoder` serves, and several that it must refuse."""

import argparse
from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
CACHE = 'float[1, 2, past, 8] "past_key_values.0.key", float[1, 2, past, 8] "past_key_values.0.value"'
OUTPUTS = 'float[1, new, 50] logits, float[1, 2, ?, 8] "present.0.key", float[1, 2, ?, 8] "present.0.value"'
WEIGHTS = {
    "words": (50, 16),
    "places": (64, 16),
    "mix": (16, 48),
    "head": (16, 50),
    "cos": (64, 4),
    "sin": (64, 4),
}

# Its window of five keys goes by their rows in the cache, so the padding must keep the tokens side by side.
APPENDING = f"""
appending (int64[1, new] input_ids, int64[1, total] attention_mask, int64[1, new] position_ids, {CACHE})
    => ({OUTPUTS})
<int64[4] by_head = {{1, -1, 6, 8}}, int64[3] merged = {{1, -1, 16}}, int64[1] second = {{1}},
 int64 one = {{1}}, int64 zero = {{0}}, int64 window = {{5}}, float lowest = {{-1e30}}>
{{
    word = Gather(words, input_ids)
    place = Gather(places, position_ids)
    x = Add(word, place)
    mixed = MatMul(x, mix)
    split = Reshape(mixed, by_head)
    heads = Transpose<perm = [0, 2, 1, 3]>(split)
    q, k, v = Split<axis = 1, num_outputs = 3>(heads)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", k)
    "present.0.value" = Concat<axis = 2>("past_key_values.0.value", v)
    earlier = Shape<start = 2, end = 3>("past_key_values.0.key")
    first = Squeeze(earlier)
    end = Size(attention_mask)
    keys = Range(zero, end, one)
    queries = Range(first, end, one)
    column = Unsqueeze(queries, second)
    distance = Sub(column, keys)
    causal = GreaterOrEqual(distance, zero)
    near = Less(distance, window)
    allowed = And(causal, near)
    real = Cast<to = 9>(attention_mask)
    seen = And(allowed, real)
    turned = Transpose<perm = [0, 1, 3, 2]>("present.0.key")
    scores = MatMul(q, turned)
    masked = Where(seen, scores, lowest)
    weights = Softmax(masked)
    found = MatMul(weights, "present.0.value")
    by_token = Transpose<perm = [0, 2, 1, 3]>(found)
    y = Reshape(by_token, merged)
    logits = MatMul(y, head)
}}"""

GROUPED = f"""
grouped (int64[1, new] input_ids, int64[1, total] attention_mask, {CACHE}) => ({OUTPUTS})
<int64[1] second = {{1}}, int32 one = {{1}}>
{{
    x = Gather(words, input_ids)
    mixed = MatMul(x, mix)
    mask = Cast<to = 6>(attention_mask)
    lengths = ReduceSum<keepdims = 0>(mask, second)
    lasts = Sub(lengths, one)
    longest = ReduceMax<keepdims = 0>(lengths)
    y, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 2, do_rotary = 1>
        (mixed, "", "", "past_key_values.0.key", "past_key_values.0.value", lasts, longest, cos, sin)
    logits = MatMul(y, head)
}}"""

# Its second layer has no keys and values of its own, and reads the cache of the first.
BORROWING = GROUPED.replace(
    "logits = MatMul(y, head)",
    """nothing = Slice(y, zero, zero, second)
    z, borrowed_key, borrowed_value = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 2, do_rotary = 1>
        (y, nothing, nothing, "present.0.key", "present.0.value", lasts, longest, cos, sin)
    logits = MatMul(z, head)""",
).replace("int32 one = {1}", "int32 one = {1}, int64[1] zero = {0}")

MODELS = {
    "appending": APPENDING,
    "grouped": GROUPED,
    "borrowing": BORROWING,
    "no_mask": GROUPED.replace("int64[1, total] attention_mask, ", "").replace("attention_mask", "input_ids"),
    "unknown_input": APPENDING.replace("position_ids", "token_type_ids"),
    "no_present": GROUPED.replace("present.0.value", "next_value"),
    "fixed_cache": GROUPED.replace("2, past, 8", "2, 32, 8"),
}


def write(text: str, file: Path) -> None:
    model = onnx.parser.parse_model(HEADER + text)
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weight = random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in MODELS.items():
        write(text, folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
