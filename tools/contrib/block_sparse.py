"""`SparseAttention`, which ONNX Runtime runs only on a cache that it can update in place."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from contrib.case import Array, Case, Cases, Input, floats, i32, one_node_model
from oracle import Oracle

HEADS = 4
KEY_HEADS = 2
HEAD_SIZE = 16
ROWS = 64
# The query, the key, the value, the cache and the lengths.
PER_SEQUENCE = ("x0", "x1", "x2", "x3", "x4", "x8")
# Two layouts of four blocks by four, as compressed sparse rows.
ROW_STARTS = i32([[0, 1, 3, 5, 8], [0, 1, 2, 4, 6]])
COLUMNS = i32([[0, 0, 1, 1, 2, 1, 2, 3], [0, 1, 0, 2, 1, 3, -1, -1]])


def one_by_one(attributes: dict[str, int], *inputs: Array | None) -> Sequence[Array]:
    """ONNX Runtime's outputs for each sequence alone. In a batch it gets only the longest right."""
    given = {f"x{index}": x for index, x in enumerate(inputs) if x is not None}
    results = []
    for sequence, length in enumerate(given["x8"]):
        own = {name: x[sequence : sequence + 1] if name in PER_SEQUENCE else x for name, x in given.items()}
        own["x7"] = i32(length)
        model = one_node_model(Case("SparseAttention", "part", inputs, attributes, [True] * 3), own, {})
        outputs = Oracle(model.SerializeToString()).run_in_place(own, {"y1": "x3", "y2": "x4"})
        results.append(outputs.values())
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def sparse_attention(
    variant: str, queries: int, lengths: list[int], is_packed: bool, **settings: int
) -> Case:
    batch = len(lengths)
    operands: list[Input] = [floats(batch, queries, (HEADS + 2 * KEY_HEADS) * HEAD_SIZE), None, None]
    if not is_packed:
        operands = [floats(batch, queries, heads * HEAD_SIZE) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
    cache = floats(batch, KEY_HEADS, ROWS, HEAD_SIZE)
    inputs = [*operands, cache, cache, ROW_STARTS, COLUMNS, i32(max(lengths)), i32(lengths)]
    if settings.get("do_rotary"):
        inputs += [floats(ROWS, HEAD_SIZE // 2)] * 2
    attributes = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "sparse_block_size": 16, **settings}
    reference = partial(one_by_one, attributes)
    return Case(
        "SparseAttention", variant, inputs, attributes, [True] * 3, weights=[5, 6], reference=reference
    )


def cases() -> Cases:
    yield sparse_attention("prompt", 53, [53, 53], is_packed=False)
    yield sparse_attention("packed_prompt", 35, [35], is_packed=True, do_rotary=1)
    yield sparse_attention("decode", 1, [61, 33], is_packed=False, do_rotary=1, rotary_interleaved=1)
