"""Writes seeded random graphs as cases, each with the outputs of ONNX Runtime's CPU provider.

A node is kept only if rounding errors in the nodes before it would hardly move its result, so a case that
fails shows a fault in one of the two runtimes. Each folder has the graph as text in graph.txt.
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
import onnx

import cases
from random_graphs import elementwise, identities, images, movement, patterns, rows
from random_graphs.graph import Graph, UnsuitableError

GENERATORS = elementwise.GENERATORS + movement.GENERATORS + rows.GENERATORS + images.GENERATORS
GENERATORS += patterns.GENERATORS + identities.GENERATORS


def random_graph(seed: int) -> Graph:
    graph = Graph(seed)
    length = graph.between(2, 12)
    while len(graph.nodes) < length:
        with contextlib.suppress(UnsuitableError):
            graph.choose(GENERATORS)(graph)
    return graph


def write_case(case: Path, graph: Graph, show_all: bool) -> None:
    model, inputs, outputs = graph.finish(shows=lambda: show_all or graph.chance(0.15))
    case.mkdir(parents=True)
    onnx.save(model, case / "model.onnx")
    (case / "graph.txt").write_text(onnx.printer.to_text(model), encoding="utf-8")
    cases.write_data_set(case, 0, inputs, outputs)
    cases.write_tolerances(case, graph.tolerance, dict.fromkeys(outputs, graph.tolerance))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    parser.add_argument("--seed", type=int, default=0, help="the first graph's seed; the others count on")
    parser.add_argument("--count", type=int, default=1)
    parser.add_argument("--show-all", action="store_true", help="make every result an output")
    arguments = parser.parse_args()

    # Overflow and NaN are among the things to be tested.
    np.seterr(all="ignore")
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        write_case(arguments.folder / f"seed_{seed}", random_graph(seed), arguments.show_all)


if __name__ == "__main__":
    main()
