"""Writes test cases for what ONNX's own suite leaves out, with ONNX Runtime's outputs as the expected ones.

That is the `com.microsoft` operators, and the rarer settings of the standard ones that they resemble.
"""

import argparse
from pathlib import Path

from contrib import (
    attention,
    block_sparse,
    caches,
    disputed,
    experts,
    fused,
    gates,
    general,
    images,
    ngrams,
    positions,
    quantised,
    recurrent,
    stateful,
)
from contrib.case import write

FAMILIES = (
    attention,
    block_sparse,
    caches,
    disputed,
    experts,
    fused,
    gates,
    general,
    images,
    ngrams,
    positions,
    quantised,
    recurrent,
    stateful,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="receives a folder in the ONNX test layout for each case")
    folder = parser.parse_args().folder
    for family in FAMILIES:
        for case in family.cases():
            write(case, folder)


if __name__ == "__main__":
    main()
