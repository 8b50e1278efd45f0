"""Times Kernscope beside ONNX Runtime's WebGPU provider, PyTorch and llama.cpp, and prints Markdown tables.

`cargo xtask bench` runs this. By itself it needs no Cargo and no network: only a release build, MiniLM's
graph, a Piper voice, and the packages of benchmarking/requirements.txt. llama.cpp is measured if its
`llama-bench`, built with Vulkan, is on the PATH. The language models take 18 GB of disk. The section
`python` imports the package, from a wheel that is installed or unpacked on the PYTHONPATH.
A peer that cannot run leaves gaps in the tables. The section `pages` needs no GPU, and is left out where
there is no Chromium. The section `browser` needs no release build, but Chromium on the PATH or in CHROMIUM,
the folder that `cargo xtask web` writes, and onnxruntime-web. It refuses a software adapter.
Each table names the machine that it was measured on.
The exit status is 1 if Kernscope fails, or if one of its results is wrong.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path

from benchmarking import (
    language_model,
    llama_cpp,
    machine,
    ort_webgpu,
    quantised,
    recurrent,
    single_nodes,
    torch_cuda,
    untuned,
    workloads,
)
from benchmarking.bench import Bench
from benchmarking.in_browser import BrowserRuntimes
from benchmarking.isolation import Peer, processes
from benchmarking.job_server import JobError
from benchmarking.kernscope import Kernscope
from benchmarking.report import Report
from benchmarking.sections import (
    browser,
    checking,
    compiled,
    decoding,
    generation,
    kernels,
    language_models,
    models,
    operators,
    pages,
    python_package,
    quantised_models,
    recurrent_networks,
    startup,
    untuned_models,
)
from benchmarking.torch_compile import Compilation

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "matmuls": kernels.matmuls,
    "bandwidth": kernels.bandwidth,
    "attention": operators.attention,
    "operators": operators.streaming,
    "models": models.run,
    "compiled": compiled.run,
    "int8": quantised_models.run,
    "recurrent": recurrent_networks.run,
    "untuned": untuned_models.run,
    "checking": checking.run,
    "decoding": decoding.run,
    "language-models": language_models.run,
    "generation": generation.run,
    "first-results": startup.first_results,
    "new-lengths": startup.new_lengths,
    "overhead": kernels.overhead,
    "python": python_package.run,
    "browser": browser.run,
    "pages": pages.run,
}
BESIDE_TORCH = {"matmuls", "bandwidth", "models", "recurrent", "decoding", "language-models", "generation"}
WITHOUT_NATIVE_GPU = {"browser", "pages"}
# The sections that need the workloads of each batch size.
SECTIONS_BY_BATCH = {
    1: {"models", "first-results", "new-lengths", "python", "browser"},
    32: {"models", "checking", "browser"},
}
PREPARING_PROCESSES = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (all)")
    parser.add_argument(
        "--binaries", type=Path, default="target/release", help="has kernscope and the *_speed examples"
    )
    parser.add_argument("--web", type=Path, default="target/web", help="what `cargo xtask web` writes")
    parser.add_argument(
        "--ort-web",
        type=Path,
        default="target/bench-web/node_modules/onnxruntime-web/dist",
        help="its folder dist",
    )
    parser.add_argument(
        "--minilm", type=Path, required=True, help="its model.onnx, whose matrices may be empty"
    )
    parser.add_argument("--piper", type=Path, metavar="FILE", help="a voice, so that none is downloaded")
    parser.add_argument("--models", type=Path, required=True, help="keeps the models from run to run")
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="models named like bert_f16_32, llama8b_q4 or pad_f32"
    )
    parser.add_argument(
        "--write", type=Path, metavar="FILE", help="a Markdown file whose tables are replaced"
    )
    arguments = parser.parse_args()
    for unknown in set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section '{unknown}'")
    arguments.sections = [name for name in SECTIONS if name in (arguments.sections or SECTIONS)]
    return arguments


def set_up(arguments: argparse.Namespace, kernscope: Kernscope, report: Report) -> Bench:
    """Leaves out the models that no chosen section needs."""
    sections = set(arguments.sections)
    folder = arguments.models.resolve()
    only = re.compile(arguments.only)
    needed = [one for one in workloads.all_in(folder) if sections & SECTIONS_BY_BATCH[one.batch]]
    others = untuned.all_in(folder) if "untuned" in sections else []
    decoders = language_model.smollm2_in(folder) if "decoding" in sections else []
    llamas = language_model.llamas_in(folder) if "language-models" in sections else []
    in_f16 = workloads.in_f16(folder) if "compiled" in sections else []
    in_int8 = quantised.all_in(folder) if "int8" in sections else []
    networks = recurrent.all_in(folder) if "recurrent" in sections else []
    attention = single_nodes.attention_in(folder) if "attention" in sections else []
    streaming = single_nodes.streaming_in(folder) if "operators" in sections else []
    streaming = [node for node in streaming if only.search(node.name)]
    return Bench(
        kernscope=kernscope,
        browser=BrowserRuntimes(arguments.web, arguments.ort_web),
        ort=Peer("ONNX Runtime WebGPU", ort_webgpu.MODULES),
        torch=Peer("PyTorch", torch_cuda.MODULES if sections & BESIDE_TORCH else []),
        workloads=[workload for workload in needed if only.search(workload.name)],
        untuned=[model for model in others if only.search(model.name)],
        language_models=[decoder for decoder in decoders if only.search(decoder.name)],
        llamas=[llama for llama in llamas if only.search(llama.name)],
        generating=generation.models_in(folder) if "generation" in sections else [],
        compilations=[Compilation(workload) for workload in in_f16 if only.search(workload.name)],
        quantised=[workload for workload in in_int8 if only.search(workload.name)],
        recurrent=[network for network in networks if only.search(network.name)],
        attention=[node for node in attention if only.search(node.name)],
        streaming=[single_nodes.negation_in(folder), *streaming] if streaming else [],
        report=report,
    )


def start_report(arguments: argparse.Namespace, kernscope: Kernscope) -> Report:
    """Begins with the machine's devices and their peaks, unless no chosen section uses them."""
    if set(arguments.sections) <= WITHOUT_NATIVE_GPU:
        return Report(arguments.write, machine.caption("No GPU"))
    devices = kernscope.call("kernscope", "devices")
    report = Report(arguments.write, machine.caption(machine.default_adapter(devices)))
    report.text("machine", f"```text\n{devices}```")
    return report


def start_preparing(bench: Bench, arguments: argparse.Namespace, pool: Executor) -> list[Future[None]]:
    arguments.models.mkdir(parents=True, exist_ok=True)
    # One export serves both precisions.
    needed = bench.workloads + [compilation.workload for compilation in bench.compilations]
    exports = {(one.folder, one.network, one.batch, arguments.minilm) for one in needed}
    # A quantised workload exports its original itself, since it must wait for that.
    originals = [workload.original for workload in bench.quantised]
    exports -= {(one.folder, one.network, one.batch, arguments.minilm) for one in originals}
    jobs = [pool.submit(workload.prepare, arguments.minilm) for workload in bench.quantised]
    jobs += [pool.submit(workloads.prepare, *export) for export in exports]
    jobs += [pool.submit(network.prepare) for network in bench.recurrent]
    jobs += [pool.submit(model.prepare, arguments.piper) for model in bench.untuned]
    jobs += [
        pool.submit(model.prepare) for model in {*bench.language_models, *bench.llamas, *bench.generating}
    ]
    jobs += [pool.submit(llama_cpp.prepare, model) for model in bench.llamas]
    jobs += [pool.submit(node.prepare) for node in bench.attention + bench.streaming]
    return jobs


def run_sections(bench: Bench, names: list[str], start: float) -> None:
    for name in names:
        print(f"{time.monotonic() - start:.0f} s: measuring {name}", file=sys.stderr)
        try:
            SECTIONS[name](bench)
        except Exception as error:
            bench.report.problem(f"{name}: {type(error).__name__}: {error}")


def main() -> int:
    arguments = parse_arguments()
    start = time.monotonic()
    kernscope = Kernscope(arguments.binaries.resolve())
    bench = set_up(arguments, kernscope, start_report(arguments, kernscope))
    if arguments.sections == ["browser"]:
        # A refusal should not have to wait for the models.
        try:
            print(f"measuring in {bench.browser.gpu}", file=sys.stderr)
        except JobError as error:
            sys.exit(f"error: {error}")

    with processes(PREPARING_PROCESSES) as pool:
        jobs = start_preparing(bench, arguments, pool)
        if BESIDE_TORCH & set(arguments.sections):
            bench.torch.measure(torch_cuda.load_libraries)
        for job in jobs:
            job.result()
    for peer in bench.ort, bench.torch:
        peer.wait_until_idle()
    for compilation in bench.compilations:
        compilation.wait_until_idle()
    run_sections(bench, arguments.sections, start)
    print(f"{time.monotonic() - start:.0f} s: done", file=sys.stderr)
    return 1 if bench.report.problems else 0


if __name__ == "__main__":
    sys.exit(main())
