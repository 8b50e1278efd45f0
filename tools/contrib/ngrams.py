"""Operators on runs of neighbouring tokens."""

import numpy as np

from contrib.case import Case, Cases, Input, floats, i32, integers


def hashes() -> Cases:
    attributes = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 9}
    both = [True, True]
    for name, dtype in (("i32", np.int32), ("i64", np.int64)):
        # Such large multipliers make the products wrap.
        multipliers = integers(1, np.iinfo(dtype).max, dtype, 3)
        inputs: list[Input] = [integers(0, 5, dtype, 2, 7), multipliers, np.array([11, 13, 101, 1009], dtype)]
        yield Case("NGramHashMapping", name, inputs, attributes, both, weights=[1, 2])

    inputs = [integers(0, 4, np.int32, 2, 9), integers(1, 9999, np.int32, 4), i32([11, 13, 101, 1009])]
    past = integers(0, 4, np.int32, 2, 2)
    offsets = i32([0, 11, 24, 125])
    segments = i32([[0, 0, 1, 1, 1, 2, 3, 3, 3], [5, 6, 6, 6, 6, 6, 6, 7, 7]])
    resetting = {**attributes, "reset_on_eos": 1}
    yield Case("NGramHashMapping", "decode", [i32([[3], [1]]), *inputs[1:], past], attributes, both)
    yield Case("NGramHashMapping", "eos_as_padding", [*inputs, None, offsets, i32(2)], attributes, both)
    yield Case("NGramHashMapping", "reset_on_eos", [*inputs, past, offsets, i32(2)], resetting, both)
    yield Case("NGramHashMapping", "segments", [*inputs, past, None, None, segments], attributes, both)
    yield Case(
        "NGramHashMapping", "segments_and_eos", [*inputs, past, None, i32(2), segments], attributes, both
    )


def cases() -> Cases:
    yield from hashes()
    for size, tokens in ((1, 3), (3, 30), (4, 3)):
        inputs = [integers(0, 3, np.int64, 3, tokens), floats(3, 5)]
        yield Case("NGramRepeatBlock", f"size_{size}", inputs, {"ngram_size": size})
