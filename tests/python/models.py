"""Small models in ONNX's text form, and the paths of larger ones."""

from pathlib import Path

import onnx.parser

ROOT = Path(__file__).parents[2]
EXPORTS = ROOT / "target/fixtures/exports"
CASES = ROOT / "tests/cases"
MINILM = ROOT / "target/fixtures/minilm"


def parse(graph):
    """The bytes of a model, whose nodes are named after their first outputs."""
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>' + graph)
    for node in model.graph.node:
        node.name = node.output[0]
    return model.SerializeToString()


DENSE = parse("""
    dense (float[batch, 3] x) => (float[batch, 2] y) <float[3, 2] w = {1, 0, 0, 1, 1, -1}> {
        product = MatMul(x, w)
        y = Relu(product)
    }""")

LOGARITHM = parse("""
    logarithm (float[n] x) => (float[n] y) {
        negated = Neg(x)
        logged = Log(negated)
        y = Exp(logged)
    }""")
