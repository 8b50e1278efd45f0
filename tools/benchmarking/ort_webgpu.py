"""Measures ONNX Runtime's WebGPU provider, with the settings that make it fastest."""

import functools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime as ort

from benchmarking.language_model import LanguageModel
from benchmarking.timing import Timing, fastest
from benchmarking.workloads import Task
from oracle import Arrays

MODULES = [__name__, "onnxruntime_ep_webgpu"]
ERRORS_ONLY = 3
TIMED_TEXTS = 2

T = TypeVar("T")


def measure(task: Task) -> tuple[Timing, float]:
    """The time of the faster mode, and its error."""
    feed = task.feed()
    modes = {"plain": plain_run(task, feed)}
    modes |= captured_mode(lambda: captured_run(task, feed, modes["plain"]()))
    timing = fastest(dict(modes))
    return timing, task.error(modes[timing.mode]())


def first_result_ms(task: Task, environment: dict[str, str]) -> float:
    """For a process that has not yet used the GPU. Python's own imports do not count."""
    os.environ.update(environment)
    feed = task.feed()
    webgpu_device()
    start = time.perf_counter()
    run = plain_run(task, feed)
    run()
    return (time.perf_counter() - start) * 1e3


def decode(model: LanguageModel, prompt: list[int], count: int, capacity: int) -> tuple[Timing, list[int]]:
    """The time for each token of a greedy text in the faster mode, and that text."""

    def measure_mode(capture: bool) -> tuple[float, list[int]]:
        step = decoding_step(model, capacity, capture)
        texts = [greedy(step, prompt, count) for _ in range(TIMED_TEXTS)]
        return min(texts)

    modes = {"bound": measure_mode(False)} | captured_mode(lambda: measure_mode(True))
    return min((Timing(ms, mode), tokens) for mode, (ms, tokens) in modes.items())


def greedy(step: Callable[[int, int], int], prompt: list[int], count: int) -> tuple[float, list[int]]:
    """A captured graph takes one token at a time, so the prompt does too. It is not timed."""
    predictions = [step(token, position) for position, token in enumerate(prompt)]
    tokens = [predictions[-1]]
    start = time.perf_counter()
    for position in range(len(prompt), len(prompt) + count - 1):
        tokens.append(step(tokens[-1], position))
    return (time.perf_counter() - start) * 1e3 / (count - 1), tokens


def decoding_step(model: LanguageModel, capacity: int, capture: bool) -> Callable[[int, int], int]:
    """Each part of the cache is one buffer on the GPU, which is both past and present."""
    session = open_session(model.model, {"new": 1, "past": capacity, "total": capacity}, capture)
    feed: Arrays = {
        "input_ids": np.zeros((1, 1), np.int64),
        "attention_mask": np.zeros((1, capacity), np.int64),
    }
    past_names = model.cache("past_key_values")
    zeros = np.zeros((1, model.sizes.kv_heads, capacity, model.sizes.head_size), np.float16)
    logits = np.zeros((1, 1, model.sizes.vocabulary), np.float16)
    buffers = allocate_like(session, feed | dict.fromkeys(past_names, zeros) | {"logits": logits})
    binding = session.io_binding()
    on_host = ort.OrtValue.ortvalue_from_numpy(logits)
    binding.bind_ortvalue_output("logits", buffers["logits"])
    for name in feed:
        binding.bind_ortvalue_input(name, buffers[name])
    for past, present in zip(past_names, model.cache("present"), strict=True):
        buffers[past].update_inplace(zeros)
        binding.bind_ortvalue_input(past, buffers[past])
        binding.bind_ortvalue_output(present, buffers[past])

    def step(token: int, position: int) -> int:
        feed["input_ids"][:] = token
        feed["attention_mask"][:] = np.arange(capacity) <= position
        for name, value in feed.items():
            buffers[name].update_inplace(value)
        session.run_with_iobinding(binding)
        ort.copy_tensors([buffers["logits"]], [on_host])
        # NumPy is slow with f16. The greatest logit is positive, and positive floats sort as their bits do.
        return int(logits.view(np.int16).argmax())

    return step


def captured_mode(captured: Callable[[], T]) -> dict[str, T]:
    """The mode `captured`, or nothing: a graph with a node on the CPU cannot be captured."""
    try:
        return {"captured": captured()}
    except Exception as error:
        print(f"notice: ONNX Runtime cannot capture the graph: {error}", file=sys.stderr)
        return {}


def plain_run(task: Task, feed: Arrays) -> Callable[[], Arrays]:
    session = open_session(task.model, task.named_sizes(), capture=False)
    names = [output.name for output in session.get_outputs()]
    return lambda: dict(zip(names, session.run(names, feed), strict=True))


def captured_run(task: Task, feed: Arrays, outputs: Arrays) -> Callable[[], Arrays]:
    """A captured graph replays on fixed GPU buffers, so each run copies into them and out of them."""
    session = open_session(task.model, task.named_sizes(), capture=True)
    binding = session.io_binding()
    input_buffers = allocate_like(session, feed)
    output_buffers = allocate_like(session, outputs)
    for name, buffer in input_buffers.items():
        binding.bind_ortvalue_input(name, buffer)
    for name, buffer in output_buffers.items():
        binding.bind_ortvalue_output(name, buffer)

    def run() -> Arrays:
        for name, buffer in input_buffers.items():
            buffer.update_inplace(feed[name])
        session.run_with_iobinding(binding)
        return dict(zip(output_buffers, binding.copy_outputs_to_cpu(), strict=True))

    return run


def allocate_like(session: ort.InferenceSession, arrays: Arrays) -> dict[str, ort.OrtValue]:
    allocate = session.create_ortvalue_from_shape_and_type
    return {name: allocate(list(array.shape), array.dtype, "webgpu") for name, array in arrays.items()}


def open_session(model: Path, sizes: dict[str, int], capture: bool) -> ort.InferenceSession:
    options = ort.SessionOptions()
    device = webgpu_device()
    options.enable_mem_pattern = False
    # With fixed sizes the shape arithmetic folds away. Otherwise it runs on the CPU, which bars capture.
    for name, size in sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    options.add_provider_for_devices([device], {"enableInt64": "1", "enableGraphCapture": str(int(capture))})
    session = ort.InferenceSession(str(model), options, enable_fallback=0)
    if session.get_providers()[0] != device.ep_name:
        raise RuntimeError(f"ONNX Runtime chose {session.get_providers()[0]}, not {device.ep_name}")
    return session


@functools.cache
def webgpu_device() -> ort.OrtEpDevice:
    # The plugin is imported here so that only the process that measures it needs it.
    import onnxruntime_ep_webgpu as plugin

    ort.set_default_logger_severity(ERRORS_ONLY)
    ort.register_execution_provider_library("webgpu", plugin.get_library_path())
    for device in ort.get_ep_devices():
        if device.ep_name == plugin.get_ep_name():
            return device
    raise RuntimeError("the WebGPU provider found no GPU")
