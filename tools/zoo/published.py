"""The models that are published as ONNX files."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx.utils import Extractor

from minilm import Shape, padded_batch
from minilm_reference import REPOSITORY, REVISION
from oracle import Arrays, Oracle
from zoo.reference import ANY_FINITE, F32_SHARE, record

MINILM = REPOSITORY, REVISION
PIPER = "rhasspy/piper-voices", "787e2bde51f316fdd6727dbe37b765f37c766413"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "1939ad2a8e416c0acfeecc08a694d14ef25f2231"

# These models quantise their activations as they run, so a difference in a float's last bit can move a value
# by a whole step of 1/255, and later layers spread that.
INT8_SHARE = 5e-2

KOKORO_DURATIONS = "/encoder/Clip_output_0"
KOKORO_PITCH = "/encoder/F0_proj/Conv_output_0"
KOKORO_ENERGY = "/encoder/N_proj/Conv_output_0"
KOKORO_FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"
KOKORO_BEFORE_SINES = [KOKORO_DURATIONS, KOKORO_PITCH, KOKORO_ENERGY, KOKORO_FEATURES]
KOKORO_BOUNDS = {KOKORO_DURATIONS: 0.0, "waveform": ANY_FINITE}
KOKORO_SOURCE_SPECTRUM = "/decoder/decoder/generator/Concat_3_output_0"


def fetch(source: tuple[str, str], file: str) -> Path:
    return Path(hf_hub_download(source[0], file, revision=source[1]))


def minilm(case: Path, file: str, share: float = F32_SHARE) -> None:
    shutil.copyfile(fetch(MINILM, file), case / "model.onnx")
    record(case, [padded_batch(Shape(1, 7)), padded_batch(Shape(2, 13))], share)


def piper(case: Path, local: Path | None = None) -> None:
    model = local or fetch(PIPER, "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    shutil.copyfile(model, case / "model.onnx")
    # The phonemes of "hello" between the marks for start and end, each followed by padding.
    phonemes = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]
    inputs: Arrays = {
        "input": np.array([phonemes], np.int64),
        "input_lengths": np.array([len(phonemes)], np.int64),
        # The first and the last scale the model's noise, so zeros make it repeatable.
        "scales": np.array([0, 1, 0], np.float32),
    }
    record(case, [inputs], absolute={"output": 1e-3})


def kokoro(case: Path, file: str) -> None:
    """The whole model. Its sine generator sums phases, which amplifies rounding, so the values before it are
    compared, and the waveform need only have the right length and be finite."""
    onnx.save(kokoro_showing(file, KOKORO_BEFORE_SINES), case / "model.onnx")
    record(case, [kokoro_inputs()], absolute=KOKORO_BOUNDS)


def kokoro_in_stages(case: Path, file: str) -> None:
    """The int8 model is chaotic: moving its float weights by one bit changes ONNX Runtime's own durations.
    So each node that quantises passes on ONNX Runtime's result, and the stages between are held to f32."""
    model = kokoro_showing(file, KOKORO_BEFORE_SINES)
    nodes = [node for node in model.graph.node if node.op_type.startswith("DynamicQuantize")]
    nodes = [node for node in nodes if "/generator/" not in node.output[0]]
    pinned = [name for node in nodes for name in node.output if name]
    show(model, pinned)
    values = Oracle(model.SerializeToString()).run(kokoro_inputs())
    del model.graph.output[-len(pinned) :]

    bounds = dict(KOKORO_BOUNDS)
    for node in nodes:
        node.output[:] = [name and f"{name}/own" for name in node.output]
        show(model, [node.input[0]])
        # An LSTM quantises its state at every step, and gives values of at most 1.
        if node.op_type == "DynamicQuantizeLSTM":
            show(model, [node.output[0]])
            bounds[node.output[0]] = INT8_SHARE
    for name in pinned:
        dtype = onnx.helper.np_dtype_to_tensor_dtype(values[name].dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, values[name].shape))
    onnx.save(model, case / "model.onnx")
    record(case, [kokoro_inputs() | {name: values[name] for name in pinned}], absolute=bounds)


def kokoro_vocoder(case: Path, file: str) -> None:
    """The part after the sine generator, whose waveform can be compared when both get the same sines."""
    given = [KOKORO_FEATURES, KOKORO_SOURCE_SPECTRUM]
    model = kokoro_showing(file, given)
    inputs = kokoro_inputs()
    values = inputs | Oracle(model.SerializeToString()).run(inputs)
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(Extractor(model).extract_model(["style", *given], ["waveform"]), case / "model.onnx")
    record(case, [{name: values[name] for name in ["style", *given]}])


def kokoro_showing(file: str, values: list[str]) -> onnx.ModelProto:
    model = onnx.load(fetch(KOKORO, file))
    show(model, values)
    return model


def show(model: onnx.ModelProto, values: list[str]) -> None:
    shown = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in values if name not in shown)


def kokoro_inputs() -> Arrays:
    """The phonemes of "hello", in a made-up voice."""
    return {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]], np.int64),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.array([3], np.float32),
    }
