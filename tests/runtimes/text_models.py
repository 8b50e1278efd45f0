"""Models that are written in ONNX's text format."""

import numpy as np
import onnx
from onnx import numpy_helper

HEADER = '<ir_version: 10, opset_import: ["": 18, "my": 1]>'
FUNCTION = '<domain: "my", opset_import: ["": 18, "my": 1]>'


def parse(graph, *functions, **weights):
    """Each node is named for its first result."""
    model = onnx.parser.parse_model(HEADER + graph + "".join(FUNCTION + text for text in functions))
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    for body in model.graph, *model.functions:
        for node in nodes_of(body):
            node.name = node.name or node.output[0]
    return model


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes_of(attribute.g)


def normal(*shape, scale=1.0, seed=0):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)
