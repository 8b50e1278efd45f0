"""Makes the waveforms of the speech models comparable after their activations have been rounded.

A duration that rounds the other way changes the waveform's length, and the phases of Kokoro's sines are
sums that amplify any rounding. So ONNX Runtime's result for each such value becomes an input of the model.
Of the model's own value only the shape is compared. What a duration is rounded from becomes an output.
"""

import onnx
from onnx import TensorProto, helper

from oracle import Arrays, Oracle

UNSTABLE_VALUES = {
    "piper": [
        # The count of frames, and the phoneme of each.
        "/Cast_output_0",
        "/Less_1_output_0",
        # The noise is scaled by zero, but a quantised file's stages would compare it before that.
        "/RandomNormalLike_output_0",
        "/dp/RandomNormalLike_output_0",
    ],
    # The durations, and the spectrum of the sines.
    "kokoro_f32": ["/encoder/Cast_output_0", "/decoder/decoder/generator/Concat_3_output_0"],
}
KOKORO_ROUNDED_DURATIONS = "/encoder/Clip_output_0"
UNROUNDED_DURATIONS = {"piper": "/Mul_1_output_0", "kokoro_f32": "/encoder/Div_output_0"}


def pin_unstable_values(name: str, model: onnx.ModelProto, inputs: Arrays) -> Arrays:
    """Changes a model of the zoo in place, and returns its new inputs."""
    if name not in UNSTABLE_VALUES:
        return {}
    graph = model.graph
    unstable = UNSTABLE_VALUES[name]
    outputs = [output for output in graph.output if output.name != KOKORO_ROUNDED_DURATIONS]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=value) for value in unstable)
    values = Oracle(model.SerializeToString()).run(inputs)

    given = {value: f"{value}/pinned" for value in unstable}
    for node in graph.node:
        node.input[:] = [given.get(value, value) for value in node.input]
    del graph.output[:]
    graph.output.extend(outputs)
    graph.output.append(onnx.ValueInfoProto(name=UNROUNDED_DURATIONS[name]))
    # The tools need the type of every output.
    for output in graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    for value, array in values.items():
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(given[value], element_type, array.shape))
        show_shape(graph, value)
    return {given[value]: array for value, array in values.items()}


def show_shape(graph: onnx.GraphProto, value: str) -> None:
    """Adds an output that is all false. `Shape` would be folded, and the value then never computed."""
    floats = f"{value}/as_floats"
    shown = f"{value}/shape"
    graph.node.append(helper.make_node("Cast", [value], [floats], name=floats, to=TensorProto.FLOAT))
    graph.node.append(helper.make_node("Less", [floats, floats], [shown], name=shown))
    graph.output.append(helper.make_tensor_value_info(shown, TensorProto.BOOL, None))
