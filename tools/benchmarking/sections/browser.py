"""The package in Chromium beside onnxruntime-web: runs, first outputs, download sizes and kernels' times."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarking import machine
from benchmarking.bench import Bench
from benchmarking.in_browser import ORT_BUILDS, BrowserRuntimes, ByMode, Measurement, gzipped_bytes
from benchmarking.job_server import JobError
from benchmarking.report import Cells, Report, geometric_mean, number, ratio
from benchmarking.workloads import MAIN_NETWORKS, MAX_ERRORS, NETWORKS, Workload

LARGEST_KERNELS = 5
# How far a kernel's time from coarse timestamps may be from its time from fine ones.
MAX_TIME_ERROR = 0.25


@dataclass(frozen=True)
class Comparison:
    """One workload in Kernscope, and in each of onnxruntime-web's modes that gave the right output."""

    workload: Workload
    ours: Measurement
    theirs: dict[str, Measurement]

    def their_ms(self, mode: str) -> float | None:
        return self.theirs[mode].median_ms if mode in self.theirs else None

    @property
    def speed_against_plain(self) -> float | None:
        return ratio(self.their_ms("plain"), self.ours.median_ms)

    @property
    def speed_against_best(self) -> float | None:
        best_ms = min((mode.median_ms for mode in self.theirs.values()), default=None)
        return ratio(best_ms, self.ours.median_ms)


def run(bench: Bench) -> None:
    runtimes = bench.browser
    report = bench.report
    caption = machine.caption(runtimes.gpu)
    workloads = [workload for workload in bench.workloads if workload.precision == "f32"]

    comparisons: list[Comparison] = []
    header = ["Model", "Batch", "Kernscope ms", "onnxruntime-web ms", "Captured ms"]
    header += ["Our speed against plain runs", "Against its best", "Our error", "Its error"]
    report.table("browser", header, speed_rows(runtimes, workloads, report, comparisons), caption)

    header = ["Model", "Kernscope ms", "onnxruntime-web ms"]
    rows = [first_output_cells(comparison) for comparison in comparisons if comparison.workload.batch == 1]
    report.table("browser-first-outputs", header, rows, caption)

    report.table("browser-sizes", ["Runtime", "Gzipped MB"], size_rows(runtimes), caption)

    for workload in workloads:
        if (workload.network, workload.batch) == ("minilm", 1):
            header = ["Kernel", "Count", "Fine timestamps, µs", "Coarse timestamps, µs", "Difference"]
            report.table("browser-timestamps", header, timestamp_rows(runtimes, workload, report), caption)


def speed_rows(
    runtimes: BrowserRuntimes, workloads: list[Workload], report: Report, comparisons: list[Comparison]
) -> Iterator[Cells]:
    for network in MAIN_NETWORKS:
        batches = [workload for workload in workloads if workload.network == network]
        if not batches:
            continue
        for comparison in compare(runtimes, batches):
            report.check(f"{comparison.workload.name}: the error", comparison.ours.error, MAX_ERRORS["f32"])
            comparisons.append(comparison)
            yield speed_cells(comparison)
    against_plain = geometric_mean([comparison.speed_against_plain for comparison in comparisons])
    against_best = geometric_mean([comparison.speed_against_best for comparison in comparisons])
    yield ["Geometric mean", "", "", "", "", number(against_plain), number(against_best), "", ""]


def compare(runtimes: BrowserRuntimes, workloads: list[Workload]) -> Iterator[Comparison]:
    """Each runtime has a browser of its own, so that neither warms a cache for the other."""
    ours = runtimes.measure(workloads, ["kernscope"])
    theirs = runtimes.measure(workloads, ["plain", "captured"])
    for workload in workloads:
        measurement = ours[workload]["kernscope"]
        if isinstance(measurement, JobError):
            raise measurement
        yield Comparison(workload, measurement, right_modes(workload, theirs[workload]))


def right_modes(workload: Workload, modes: ByMode) -> dict[str, Measurement]:
    """A mode of the peer that fails, or that gives a wrong output, only leaves a gap."""
    right = {}
    for mode, measurement in modes.items():
        if isinstance(measurement, Measurement) and measurement.error <= MAX_ERRORS["f32"]:
            right[mode] = measurement
        else:
            print(f"notice: {workload.name}: onnxruntime-web, {mode}: {measurement}", file=sys.stderr)
    return right


def speed_cells(comparison: Comparison) -> Cells:
    their_error = max((mode.error for mode in comparison.theirs.values()), default=None)
    return [
        NETWORKS[comparison.workload.network],
        str(comparison.workload.batch),
        number(comparison.ours.median_ms),
        number(comparison.their_ms("plain")),
        number(comparison.their_ms("captured")),
        number(comparison.speed_against_plain),
        number(comparison.speed_against_best),
        number(comparison.ours.error, ".1e"),
        number(their_error, ".1e"),
    ]


def first_output_cells(comparison: Comparison) -> Cells:
    plain = comparison.theirs.get("plain")
    return [
        NETWORKS[comparison.workload.network],
        number(comparison.ours.first_output_ms, ".0f"),
        number(plain.first_output_ms if plain else None, ".0f"),
    ]


def size_rows(runtimes: BrowserRuntimes) -> Iterator[Cells]:
    downloads = {"kernscope": runtimes.library_files()}
    downloads |= {build: runtimes.ort_files(build) for build in ORT_BUILDS}
    for name, files in downloads.items():
        yield [f"`{name}`", number(gzipped_bytes(files) / 1e6)]


def timestamp_rows(runtimes: BrowserRuntimes, workload: Workload, report: Report) -> Iterator[Cells]:
    fine = kernel_times(runtimes.profile(workload, fine_timestamps=True))
    coarse = kernel_times(runtimes.profile(workload, fine_timestamps=False))
    largest = sorted(fine, key=lambda kernel: sum(fine[kernel]), reverse=True)[:LARGEST_KERNELS]
    for kernel in largest:
        count = len(fine[kernel])
        fine_us = 1e3 * sum(fine[kernel]) / count
        coarse_us = 1e3 * sum(coarse[kernel]) / count
        difference = coarse_us / fine_us - 1
        report.check(f"{kernel}: the error of its time", abs(difference), MAX_TIME_ERROR)
        yield [kernel, str(count), number(fine_us, ".1f"), number(coarse_us, ".1f"), f"{difference:+.0%}"]


def kernel_times(profile: dict[str, Any]) -> dict[str, list[float]]:
    """The milliseconds of a profile's kernels, with those of one name and the same operands together."""
    times = defaultdict(list)
    for kernel in profile["kernels"]:
        operands = ["×".join(map(str, operand["shape"])) for operand in kernel["inputs"][:2]]
        times[f"{kernel['name']} of {' and '.join(operands)}"].append(kernel["time_ms"] or 0)
    return times
