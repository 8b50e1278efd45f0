"""Measures Kernscope's package and onnxruntime-web in Chromium."""

import gzip
import re
import statistics
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from benchmarking import timing
from benchmarking.job_server import Job, JobError, files_in
from benchmarking.workloads import Workload, relative_error

# The script, the glue and the WebAssembly that a page loads for each of onnxruntime-web's builds with WebGPU.
ORT_BUILDS = {
    "onnxruntime-web/webgpu": ["ort.webgpu.min.mjs", "ort-wasm-simd-threaded.asyncify.*"],
    "onnxruntime-web/jspi": ["ort.jspi.min.mjs", "ort-wasm-simd-threaded.jspi.*"],
}
# With only Mesa's software driver, Chromium never answers a request for an adapter.
ADAPTER_TIMEOUT_SECONDS = 20
FINE_TIMESTAMPS = "--disable-dawn-features=timestamp_quantization"
RULE = {
    "warmUpSeconds": timing.WARM_UP_SECONDS,
    "timedSeconds": timing.TIMED_SECONDS,
    "minRuns": timing.MIN_RUNS,
}


@dataclass(frozen=True)
class Measurement:
    median_ms: float
    first_output_ms: float
    error: float


ByMode = dict[str, Measurement | JobError]


@dataclass(frozen=True)
class BrowserRuntimes:
    """`package` is what `cargo xtask web` writes, and `ort` is the folder `dist` of onnxruntime-web."""

    package: Path
    ort: Path

    @cached_property
    def gpu(self) -> str:
        """Names the browser and its adapter. Chromium falls back to a software one in silence."""
        for folder, script in (self.package, "kernscope.js"), (self.ort, "ort.webgpu.min.mjs"):
            if not (folder / script).is_file():
                raise JobError(f"there is no {script} in {folder}")
        try:
            adapter = Job("adapter.js", {}, {}).run(ADAPTER_TIMEOUT_SECONDS)
        except JobError as error:
            raise JobError(f"Chromium has no GPU on this machine: {error}") from error
        if adapter["isSoftware"]:
            raise JobError(f"Chromium has only a software adapter, {adapter['name']}")
        return f"Chromium {adapter['browser']} on {adapter['name']}"

    def measure(self, workloads: list[Workload], modes: list[str]) -> dict[Workload, ByMode]:
        """All share one new browser, so only the first workload's first mode starts with empty caches."""
        arguments = {"workloads": list(map(describe, workloads)), "modes": modes, "rule": RULE}
        job = Job("speed.js", arguments, self.files(workloads))
        results = job.run()
        measurements: dict[Workload, ByMode] = {workload: {} for workload in workloads}
        for workload in workloads:
            for mode in modes:
                key = f"{workload.name}/{mode}"
                figures = results[key]
                if "error" in figures:
                    measurements[workload][mode] = JobError(figures["error"])
                    continue
                output = np.frombuffer(job.uploads[key], np.float32)
                measurements[workload][mode] = Measurement(
                    median_ms=statistics.median(figures["runsMs"]),
                    first_output_ms=figures["firstOutputMs"],
                    error=relative_error(output, workload.expected_output()),
                )
        return measurements

    def profile(self, workload: Workload, fine_timestamps: bool) -> dict[str, Any]:
        """The saved form of `session.profile`."""
        flags = [FINE_TIMESTAMPS] if fine_timestamps else []
        return Job("profile.js", {"workload": describe(workload)}, self.files([workload]), flags).run()

    def files(self, workloads: list[Workload]) -> dict[str, Path | bytes]:
        files = files_in(self.package, "kernscope/") | files_in(self.ort, "ort/")
        for workload in workloads:
            files[f"{workload.name}/model"] = workload.model
            files[f"{workload.name}/copier"] = copier(workload).SerializeToString()
            for name, array in workload.feed().items():
                files[f"{workload.name}/inputs/{name}"] = array.tobytes()
        return files

    def library_files(self) -> list[Path]:
        """The package's scripts and WebAssembly. The page and the tokenizer load apart."""
        files = [file for pattern in ("*.js", "*.wasm") for file in self.package.rglob(pattern)]
        apart = re.compile(r"^page/|^tokenizer-native")
        return [file for file in files if not apart.search(file.relative_to(self.package).as_posix())]

    def ort_files(self, build: str) -> list[Path]:
        return [file for pattern in ORT_BUILDS[build] for file in self.ort.glob(pattern)]


def describe(workload: Workload) -> dict[str, Any]:
    """A `Description` of browser_jobs/workload.js."""

    def port(name: str, array: np.ndarray) -> dict[str, Any]:
        return {"name": name, "type": array.dtype.name, "dims": array.shape}

    ((output_name, output),) = np.load(workload.expected).items()
    return {
        "name": workload.name,
        "inputs": [port(name, array) for name, array in workload.feed().items()],
        "output": port(output_name, output),
        "sizes": workload.named_sizes(),
    }


def copier(workload: Workload) -> onnx.ModelProto:
    """Copies tensors like the workload's inputs and its output, for the captured mode of modes.js."""
    graph = helper.make_graph([], "copier", [], [])
    for name, array in (workload.feed() | dict(np.load(workload.expected))).items():
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, dtype, array.shape))
        graph.output.append(helper.make_tensor_value_info(f"copy of {name}", dtype, array.shape))
        graph.node.append(helper.make_node("Identity", [name], [f"copy of {name}"]))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def gzipped_bytes(files: list[Path]) -> int:
    """At gzip's usual level, with each file apart, as a server sends them."""
    return sum(len(gzip.compress(file.read_bytes(), compresslevel=6)) for file in files)
