"""How quickly the HTML pages answer with 10,000 rows. It needs Chromium, and no GPU.

Time is the CPU time of the page's thread, which a busy machine hardly changes.
"""

import importlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import helper, numpy_helper

import chromium
from benchmarking import machine
from benchmarking.bench import Bench
from benchmarking.kernscope import Kernscope
from benchmarking.report import Cells, number

if TYPE_CHECKING:
    from playwright.sync_api import Locator, Page

ROWS = 10_000
# 30 frames a second. With no GPU, the same thread also fills every pixel.
FRAME_MS = 33
# An answer within this time feels immediate.
ANSWER_MS = 100
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
ZOOM_KEYS = ["+", "Shift+ArrowRight", "-"] * 3 + ["+"]


def run(bench: Bench) -> None:
    # A machine that only times the GPU may lack both Playwright and Chromium.
    try:
        importlib.import_module("playwright")
        chromium.find_program()
    except (ImportError, SystemExit) as error:
        print(f"notice: the pages were not measured: {error}", file=sys.stderr)
        return

    with tempfile.TemporaryDirectory() as scratch, chromium.headless() as browser:
        profile, comparison = write_pages(bench.kernscope, Path(scratch))
        page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
        timer = KeyTimer(page)
        rows = [*profile_rows(timer, profile), *comparison_rows(timer, comparison)]
        caption = machine.caption(f"Chromium {browser.version} without a GPU")
    bench.report.table("pages", ["Page", "Action", "CPU ms", "Target ms"], rows, caption)


def write_pages(kernscope: Kernscope, folder: Path) -> tuple[Path, Path]:
    model = folder / "model.onnx"
    profile = folder / "profile.html"
    comparison = folder / "comparison.html"
    onnx.save(long_model(), model)
    kernscope.call("kernscope", "profile", model, "--device=cpu", "--seconds=0", "--html", profile)
    in_f16 = ["--precision=f16", "--against=f32"]
    kernscope.call("kernscope", "compare", model, "--device=cpu", *in_f16, "--html", comparison)
    return profile, comparison


def long_model() -> onnx.ModelProto:
    """Layers of ten nodes, no two of which fuse."""
    nodes = []
    previous = "x"
    for index in range(ROWS):
        name = f"/model/layer.{index // 10}/node_{index}"
        if index % 10 == 0:
            nodes.append(helper.make_node("MatMul", [previous, "weights"], [name], name))
        else:
            nodes.append(helper.make_node("Softmax", [previous], [name], name, axis=0))
        previous = name
    weights = numpy_helper.from_array(np.random.default_rng(0).random((8, 8), np.float32), "weights")
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [16, 8])]
    outputs = [helper.make_tensor_value_info(previous, onnx.TensorProto.FLOAT, [16, 8])]
    graph = helper.make_graph(nodes, "long", inputs, outputs, [weights])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


class KeyTimer:
    """Times keys and not clicks, since Playwright finds a click's target on the thread being timed."""

    def __init__(self, page: "Page") -> None:
        self.page = page
        self._devtools = page.context.new_cdp_session(page)
        self._devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def chart(self, title: str) -> "Locator":
        return self.page.locator(f'section[aria-label="{title}"] canvas:visible')

    def mean_ms(self, target: "Locator", actions: list[str]) -> str:
        """The mean time of an action, with the frame that follows it. Spaces separate an action's keys."""
        target.scroll_into_view_if_needed()
        target.focus()
        for _ in range(2):
            self.page.evaluate(NEXT_FRAME)
        before_ms = self._busy_ms()
        for action in actions:
            for key in action.split():
                self.page.keyboard.press(key)
            self.page.evaluate(NEXT_FRAME)
        return number((self._busy_ms() - before_ms) / len(actions), ".1f")

    def _busy_ms(self) -> float:
        metrics = self._devtools.send("Performance.getMetrics")["metrics"]
        seconds = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
        return 1e3 * float(seconds)


def profile_rows(timer: KeyTimer, file: Path) -> Iterator[Cells]:
    page = timer.page
    page.goto(file.as_uri())
    page.get_by_label("Merge repeats").uncheck()
    for title in "Graph", "Timeline", "Layers":
        yield [
            "Profile",
            f"Zoom or move: {title}",
            timer.mean_ms(timer.chart(title), ZOOM_KEYS),
            str(FRAME_MS),
        ]
    answers = [
        # Ranges of layers come first, then layers, and then nodes.
        (
            "Unfold a box of the graph",
            timer.chart("Graph"),
            ["End ArrowUp ArrowRight", "ArrowDown ArrowRight"],
        ),
        ("Select in the roofline", timer.chart("Roofline"), ["ArrowRight"] * 5),
        ("Page through the table", page.get_by_role("treegrid"), ["PageDown"] * 10),
        ("Sort", page.locator("th button").first, ["Tab Enter"] * 3),
        ("Type a letter of a search", page.get_by_role("searchbox"), list("node_1234")),
    ]
    for action, target, keys in answers:
        yield ["Profile", action, timer.mean_ms(target, keys), str(ANSWER_MS)]


def comparison_rows(timer: KeyTimer, file: Path) -> Iterator[Cells]:
    timer.page.goto(file.as_uri())
    for title in "Errors", "Value ranges":
        time = timer.mean_ms(timer.chart(title), ZOOM_KEYS)
        yield ["Comparison", f"Zoom or move: {title}", time, str(FRAME_MS)]
