"""The ways in which ONNX Runtime's tools rewrite a model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# This comes before ONNX Runtime, which it sets up.
from oracle import Arrays, Oracle  # isort: skip

import onnxruntime as ort
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.onnx_model import OnnxModel

# A step rewrites a file in place. It is given inputs, on which it may calibrate.
Step = Callable[[Path, Arrays], None]

# The transformers optimiser's name for an architecture, by the start of the zoo's name. Its default is BERT.
ARCHITECTURES = {"vit": "vit", "whisper": "bart", "smollm2": "gpt2"}


def optimise(file: Path, _: Arrays, level: str) -> None:
    optimised = file.with_suffix(".optimised")
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath = str(optimised)
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    optimised.replace(file)


def fuse_transformer(file: Path, _: Arrays, multi_head: bool = False) -> None:
    """The optimiser reads the heads and their size from the graph."""
    architecture = ARCHITECTURES.get(file.parent.name.split("_")[0], "bert")
    options = optimizer.FusionOptions(architecture)
    options.use_multi_head_attention = multi_head
    fused = optimizer.optimize_by_fusion(onnx.load(file), architecture, optimization_options=options)
    fused.save_model_to_file(str(file))


def to_f16(file: Path, _: Arrays, keep_io_types: bool = True) -> None:
    model = OnnxModel(onnx.load(file))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=keep_io_types)
    model.save_model_to_file(str(file))


def to_opset_21(file: Path, _: Arrays) -> None:
    """The standard's own operators need it for narrow types and blocks, and 13 for a scale per channel."""
    onnx.save(onnx.version_converter.convert_version(onnx.load(file), 21), file)


def infer_types(file: Path, _: Arrays) -> None:
    """Calibration passes over a tensor whose type is not known, as are those after a fused operator."""
    onnx.save(SymbolicShapeInference.infer_shapes(onnx.load(file), auto_merge=True), file)


def saturates_products() -> bool:
    """On x86 without VNNI, ONNX Runtime adds pairs of 8-bit products in 16 bits, which can overflow."""
    depth = 64
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["y"])],
        "probe",
        [helper.make_tensor_value_info("a", TensorProto.UINT8, [1, depth])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [1, 1])],
        [numpy_helper.from_array(np.full((depth, 1), 127, np.int8), "b")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    sums = Oracle(model.SerializeToString()).run({"a": np.full((1, depth), 255, np.uint8)})["y"]
    return bool(sums.item() != depth * 255 * 127)


def quantiser_options(weights: str, per_channel: bool, has_lstm: bool = False) -> dict[str, Any]:
    """An LSTM gets signed weights even when unsigned ones are asked for."""
    return {
        "weight_type": QuantType[weights],
        "per_channel": per_channel,
        "reduce_range": (weights == "QInt8" or has_lstm) and saturates_products(),
        # ONNX cannot infer the types that follow a fused operator.
        "extra_options": {"DefaultTensorType": TensorProto.FLOAT},
    }


def quantise_dynamically(file: Path, _: Arrays, weights: str = "QInt8", per_channel: bool = False) -> None:
    has_lstm = any(node.op_type == "LSTM" for node in onnx.load(file).graph.node)
    quantization.quantize_dynamic(file, file, **quantiser_options(weights, per_channel, has_lstm))


class OneBatch:
    """Calibration data, as the static quantiser reads it."""

    def __init__(self, inputs: Arrays) -> None:
        self._batches = iter([inputs])

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def quantise_statically(
    file: Path,
    inputs: Arrays,
    form: str = "QDQ",
    activations: str = "QUInt8",
    weights: str = "QInt8",
    per_channel: bool = False,
    operators: list[str] | None = None,
) -> None:
    method = "Distribution" if activations == "QFLOAT8E4M3FN" else "MinMax"
    quantization.quantize_static(
        file,
        file,
        OneBatch(inputs),
        quant_format=QuantFormat[form],
        activation_type=QuantType[activations],
        op_types_to_quantize=operators,
        calibrate_method=quantization.CalibrationMethod[method],
        **quantiser_options(weights, per_channel),
    )


def quantise_to_float8(file: Path, inputs: Arrays) -> None:
    """For each bias the quantiser searches all weights for NaNs again, byte by byte, which is very slow."""
    code = "QFLOAT8E4M3FN"
    with mock.patch.object(ONNXModel, "_check_init"):
        quantise_statically(file, inputs, activations=code, weights=code, operators=PRODUCTS)


def pack_weights(file: Path, _: Arrays, form: str = "QOperator", **options: object) -> None:
    quantiser = MatMulNBitsQuantizer(onnx.load(file), quant_format=QuantFormat[form], **options)
    quantiser.process()
    quantiser.model.save_model_to_file(str(file))


def pack_as_bitsandbytes(file: Path, _: Arrays, code: str) -> None:
    quantiser = MatMulBnb4Quantizer(onnx.load(file), getattr(MatMulBnb4Quantizer, code), block_size=64)
    quantiser.process()
    quantiser.model.save_model_to_file(str(file))


PRODUCTS = ["Conv", "Gemm", "MatMul"]

extended = partial(optimise, level="EXTENDED")
qdq = quantise_statically
qoperator = partial(quantise_statically, form="QOperator")
nbits = partial(pack_weights, block_size=32, is_symmetric=True)
nbits_qdq = partial(nbits, form="QDQ")

RECIPES: dict[str, list[Step]] = {
    "basic": [partial(optimise, level="BASIC")],
    "extended": [extended],
    "all": [partial(optimise, level="ALL")],
    "fused": [fuse_transformer],
    "fused_multi_head": [partial(fuse_transformer, multi_head=True)],
    "f16": [to_f16],
    "f16_ports": [partial(to_f16, keep_io_types=False)],
    "fused_f16": [fuse_transformer, to_f16],
    "dynamic": [quantise_dynamically],
    "dynamic_u8_per_channel": [partial(quantise_dynamically, weights="QUInt8", per_channel=True)],
    "dynamic_extended": [quantise_dynamically, extended],
    "extended_dynamic": [extended, quantise_dynamically],
    "fused_dynamic": [fuse_transformer, quantise_dynamically],
    "fused_dynamic_per_channel": [fuse_transformer, partial(quantise_dynamically, per_channel=True)],
    "qdq": [qdq],
    "qdq_i8_per_channel": [
        to_opset_21,
        partial(qdq, activations="QInt8", per_channel=True, operators=PRODUCTS),
    ],
    "qdq_extended": [qdq, extended],
    "qdq_all": [partial(qdq, operators=PRODUCTS), partial(optimise, level="ALL")],
    "qdq_16_bits": [partial(qdq, activations="QUInt16", weights="QInt16")],
    "qdq_4_bits": [partial(qdq, activations="QInt16", weights="QInt4", per_channel=True, operators=PRODUCTS)],
    "qdq_float8": [to_opset_21, quantise_to_float8],
    "qoperator": [qoperator],
    "qoperator_per_channel": [partial(qoperator, per_channel=True, operators=PRODUCTS)],
    "fused_qoperator": [
        fuse_transformer,
        infer_types,
        partial(qoperator, operators=[*PRODUCTS, "Attention"]),
    ],
    "nbits": [nbits],
    "nbits_8_bits": [partial(nbits, bits=8, block_size=128, is_symmetric=False)],
    "nbits_2_bits": [partial(nbits, bits=2, is_symmetric=False)],
    "nbits_tables": [
        to_opset_21,
        partial(nbits, is_symmetric=False, op_types_to_quantize=("MatMul", "Gather")),
    ],
    "nbits_qdq": [to_opset_21, partial(nbits_qdq, is_symmetric=False)],
    "nbits_qdq_extended": [to_opset_21, nbits_qdq, extended],
    "fused_nbits_f16": [fuse_transformer, nbits, to_f16],
    "bnb4_fp4": [partial(pack_as_bitsandbytes, code="FP4")],
    "bnb4_nf4": [partial(pack_as_bitsandbytes, code="NF4")],
}
