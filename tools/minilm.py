"""Seeded inputs for all-MiniLM-L6-v2 that look like a tokenizer's padded batches."""

import argparse
from typing import NamedTuple

import numpy as np

from oracle import Arrays

PAD, CLS, SEP = 0, 101, 102
# The vocabulary's first 999 entries are special or unused.
WORDS = range(999, 30522)
MAX_LENGTH = 512


class Shape(NamedTuple):
    batch: int
    length: int

    def __str__(self) -> str:
        return f"{self.batch}x{self.length}"


def parse_shapes(text: str) -> list[Shape]:
    """Reads a command-line list such as `1x128,32x128`."""
    try:
        shapes = [Shape(*map(int, item.split("x"))) for item in text.split(",")]
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list such as 1x128,32x128") from None
    if not all(batch >= 1 and 1 <= length <= MAX_LENGTH for batch, length in shapes):
        raise argparse.ArgumentTypeError(f"a batch is at least 1, and a length is 1 to {MAX_LENGTH}")
    return shapes


def padded_batch(shape: Shape) -> Arrays:
    """Makes pairs of sentences. As with a tokenizer, one row is full and the rest are padded to match it."""
    random = np.random.default_rng(shape)
    lengths = random.integers(1, max(shape.length, 2), (shape.batch, 1))
    lengths[random.integers(shape.batch)] = shape.length
    second_starts = (lengths + 1) // 2
    position = np.arange(shape.length)
    mask = position < lengths

    ids = random.integers(WORDS.start, WORDS.stop, shape)
    ids[(position == second_starts - 1) | (position == lengths - 1)] = SEP
    ids[:, 0] = CLS
    return {
        "input_ids": np.where(mask, ids, PAD).astype(np.int64),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": (mask & (position >= second_starts)).astype(np.int64),
    }
