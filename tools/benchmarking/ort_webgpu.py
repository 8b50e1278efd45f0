"""Measures ONNX Runtime's WebGPU provider, with the settings that make it fastest."""

import onnx
import onnxruntime as ort

from benchmarking.measurement import Measurement, Workload, median_ms
from oracle import Arrays

ERRORS_ONLY = 3


def measure_plain(workload: Workload) -> Measurement:
    session = open_session(workload, capture=False)
    names = [output.name for output in session.get_outputs()]

    def run() -> Arrays:
        return dict(zip(names, session.run(names, workload.inputs), strict=True))

    return Measurement(median_ms(run), run())


def measure_captured(workload: Workload) -> Measurement:
    """A captured graph replays on fixed GPU buffers, so each run copies into them and out of them."""
    session = open_session(workload, capture=True)
    binding = session.io_binding()
    input_buffers = allocate_like(session, workload.inputs)
    output_buffers = allocate_like(session, workload.expected)
    for name, buffer in input_buffers.items():
        binding.bind_ortvalue_input(name, buffer)
    for name, buffer in output_buffers.items():
        binding.bind_ortvalue_output(name, buffer)

    def run() -> Arrays:
        for name, buffer in input_buffers.items():
            buffer.update_inplace(workload.inputs[name])
        session.run_with_iobinding(binding)
        return dict(zip(output_buffers, binding.copy_outputs_to_cpu(), strict=True))

    return Measurement(median_ms(run), run())


def allocate_like(session: ort.InferenceSession, arrays: Arrays) -> dict[str, ort.OrtValue]:
    allocate = session.create_ortvalue_from_shape_and_type
    return {name: allocate(list(array.shape), array.dtype, "webgpu") for name, array in arrays.items()}


def open_session(workload: Workload, *, capture: bool) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.enable_mem_pattern = False
    # With fixed sizes the shape arithmetic folds away. Otherwise it runs on the CPU, which bars capture.
    for name, size in named_sizes(workload).items():
        options.add_free_dimension_override_by_name(name, size)
    provider = add_provider(options, {"enableInt64": "1", "enableGraphCapture": str(int(capture))})
    session = ort.InferenceSession(str(workload.model), options, enable_fallback=0)
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"ONNX Runtime chose {session.get_providers()[0]}, not {provider}")
    return session


def add_provider(options: ort.SessionOptions, settings: dict[str, str]) -> str:
    # The plugin is imported here so that only the process that measures it needs it.
    import onnxruntime_ep_webgpu as plugin

    ort.set_default_logger_severity(ERRORS_ONLY)
    ort.register_execution_provider_library("webgpu", plugin.get_library_path())
    provider: str = plugin.get_ep_name()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == provider]
    if not devices:
        raise RuntimeError("the WebGPU provider found no GPU")
    options.add_provider_for_devices(devices[:1], settings)
    return provider


def named_sizes(workload: Workload) -> dict[str, int]:
    """Gives the size that the inputs choose for each of the model's symbolic dimensions."""
    return {
        dimension.dim_param: size
        for declared in onnx.load(workload.model).graph.input
        if declared.name in workload.inputs
        for dimension, size in zip(
            declared.type.tensor_type.shape.dim, workload.inputs[declared.name].shape, strict=True
        )
        if dimension.dim_param
    }
