"""Downloads, the browser's cache, and external data."""

import os
import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

import serve
from tab import PACKAGE, ROOT, Site, Tab

WIDTH = 4
LOOK_UP = """
    const lookUp = async (session) => {
        const { y } = await session.run({ i: new ks.Tensor("int32", [1]) });
        return [...y.data];
    };
"""


def save_tables(folder, rows=2, offset=0):
    """A model that adds row `i` of two tables, of ones and of twos, which one file has from `offset` on."""
    tables = []
    with (folder / "the weights.data").open("wb") as data:
        data.seek(offset)
        for name, value in [("ones", 1), ("twos", 2)]:
            table = numpy_helper.from_array(np.full((rows, WIDTH), value, np.float32), name)
            set_external_data(table, "the weights.data", data.tell(), len(table.raw_data))
            data.write(table.raw_data)
            table.ClearField("raw_data")
            tables.append(table)
    nodes = [
        helper.make_node("Gather", ["ones", "i"], ["a"]),
        helper.make_node("Gather", ["twos", "i"], ["b"]),
        helper.make_node("Add", ["a", "b"], ["y"]),
    ]
    index = helper.make_tensor_value_info("i", TensorProto.INT32, [1])
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, WIDTH])
    model = helper.make_model(helper.make_graph(nodes, "g", [index], [output], tables))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx", folder / "the weights.data"


def test_external_data_is_given_in_any_form_or_found_beside_the_model(tab, site):
    model, data = save_tables(site.new_folder())
    results = tab.run(
        LOOK_UP
        + """
        const file = await (await fetch(model)).blob();
        const blob = await (await fetch(data)).blob();
        const path = "the weights.data";
        const forms = [[{ path, data }], [{ path: `./${path}`, data: blob }],
            [{ path, data: await blob.bytes() }], () => blob];
        const results = [await lookUp(await ks.InferenceSession.create(model))];
        for (const externalData of forms)
            results.push(await lookUp(await ks.InferenceSession.create(file, { externalData })));
        return results;
        """,
        model=site.url(model),
        data=site.url(data),
    )
    assert results == [[3] * WIDTH] * 5


def test_missing_and_short_files_are_named(tab, site):
    model, data = save_tables(site.new_folder())
    data.unlink()
    not_given, short, not_served, status = tab.run(
        """
        const file = await (await fetch(model)).blob();
        const create = ks.InferenceSession.create;
        return [await failure(create(file)),
                await failure(create(file, { externalData: () => new Uint8Array(63) })),
                await failure(create(model)),
                        await create("/none.onnx").catch((error) => error.response.status)];
        """,
        model=site.url(model),
    )
    assert "external data 'the weights.data': that file was not given" in not_given["message"]
    assert short["message"] == "external data 'the weights.data': it has 63 bytes, but the model needs 64"
    assert not_served["kind"] == "io" and "weights.data could not be fetched" in not_served["message"]
    assert status == 404


def test_given_bytes_may_be_changed_and_are_not_kept(tab, site):
    model, data = save_tables(site.new_folder())
    create = """
        const bytes = await (await fetch(data)).bytes();
        const externalData = [{ path: "the weights.data", data: bytes }];
        window.session = await ks.InferenceSession.create(model, { externalData });
        bytes.fill(0);
        window.given = new WeakRef(bytes.buffer);
    """
    tab.run(create, model=site.url(model), data=site.url(data))
    tab.page.request_gc()
    assert tab.run(LOOK_UP + "return [await lookUp(session), !given.deref()]") == [[3] * WIDTH, True]


def test_external_data_of_another_form_is_refused(tab, model):
    body = "return failure(ks.InferenceSession.create(model, { externalData: { data: new Blob() } }))"
    assert "externalData is a list of { path, data }" in tab.run(body, model=model)["message"]


def test_a_web_page_is_neither_taken_for_data_nor_cached(tab, site):
    model, _ = save_tables(site.new_folder())
    error, is_cached = tab.run(
        """
        const error = await failure(ks.InferenceSession.create(model, { externalData: () => page }));
        return [error, await caches.match(page) !== undefined];
        """,
        model=site.url(model),
        page=site.add("index.html", b"<!doctype html>" + b"<p>Welcome</p>" * 10),
    )
    assert "index.html: it is a web page" in error["message"]
    assert not is_cached


def choose_file(tab, path):
    """Gives the tab a file on the disk, as `window.chosen`."""
    tab.page.evaluate("document.body.innerHTML = '<input type=file>'")
    tab.page.set_input_files("input", path)
    tab.page.evaluate("window.chosen = document.querySelector('input').files[0]")


def test_a_weight_is_read_from_past_webassemblys_four_gibibytes(tab, site):
    model, data = save_tables(site.new_folder(), offset=5 << 30)
    choose_file(tab, data)
    body = "return lookUp(await ks.InferenceSession.create(model, { externalData: () => chosen }))"
    assert tab.run(LOOK_UP + body, model=site.url(model)) == [3] * WIDTH


def test_external_weights_are_read_once_and_not_kept(new_tab, site):
    # Three products of one input are joined, and the fourth's weight is transposed.
    size = 1024
    names = [f"w{layer}_{part}" for layer in range(6) for part in range(4)]
    weights = [numpy_helper.from_array(np.eye(size, dtype=np.float32), name) for name in names]
    nodes = []
    for layer in range(6):
        parts = [f"p{layer}_{part}" for part in range(3)]
        nodes += [helper.make_node("MatMul", [f"x{layer}", f"w{layer}_{at}"], [parts[at]]) for at in range(3)]
        nodes.append(helper.make_node("Sum", parts, [f"sum{layer}"]))
        nodes.append(helper.make_node("Gemm", [f"sum{layer}", f"w{layer}_3"], [f"x{layer + 1}"], transB=1))
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]) for name in ["x0", "x6"])
    model = site.new_folder() / "model.onnx"
    graph = helper.make_graph(nodes, "g", [first], [last], weights)
    onnx.save(helper.make_model(graph), model, save_as_external_data=True, location="data")
    tab = new_tab("""
        const { instantiate } = WebAssembly;
        WebAssembly.instantiate = async (...values) => (window.instance = await instantiate(...values));
    """)
    choose_file(tab, model.with_name("data"))
    value, bytes_read, memory_bytes = tab.run(
        """
        let bytesRead = 0;
        chosen.slice = (start, end) => {
            bytesRead += end - start;
            return Blob.prototype.slice.call(chosen, start, end);
        };
        const session = await ks.InferenceSession.create(model, { externalData: () => chosen });
        const { x6 } = await session.run({ x0: new ks.Tensor(new Float32Array(size).fill(1), [1, size]) });
        return [x6.data[7], bytesRead, instance.exports.memory.buffer.byteLength];
        """,
        model=site.url(model),
        size=size,
    )
    data_bytes = model.with_name("data").stat().st_size
    assert (value, bytes_read) == (3**6, data_bytes)
    assert memory_bytes < data_bytes * 2 / 3


def test_a_file_that_vanishes_gives_errors_and_never_a_result(tab, site):
    model, data = save_tables(site.new_folder())
    choose_file(tab, data)
    create = "window.session = await ks.InferenceSession.create(model, { externalData: () => chosen })"
    tab.run(create, model=site.url(model))
    data.unlink()
    errors = tab.run(LOOK_UP + "return [await failure(lookUp(session)), await failure(lookUp(session))]")
    assert all(error["kind"] == "io" and "could not be read" in error["message"] for error in errors), errors


def test_the_cache_serves_a_file_until_the_server_has_another(tab, site):
    model, data = save_tables(site.new_folder())
    load = LOOK_UP + "return lookUp(await ks.InferenceSession.create(model, { cache }))"
    assert tab.run(load, model=site.url(model), cache=True) == [3] * WIDTH

    # With its size and date kept, the changed file passes for the cached one.
    date = data.stat().st_mtime
    data.write_bytes(np.full(4 * WIDTH, 5, np.float32).tobytes())
    os.utime(data, (date, date))
    assert tab.run(load, model=site.url(model), cache=True) == [3] * WIDTH
    assert tab.run(load, model=site.url(model), cache=False) == [10] * WIDTH

    os.utime(data, (date + 60, date + 60))
    assert tab.run(load, model=site.url(model), cache=True) == [10] * WIDTH


@pytest.fixture
def stalling(browser, tmp_path):
    """A tab whose server holds back the last kilobyte of the weights until the page asks for `/go-on`."""
    model, _ = save_tables(tmp_path, rows=1 << 20)
    may_go_on = threading.Event()

    class Handler(serve.handler_for({"": PACKAGE, "repo": ROOT, "added": tmp_path})):
        def do_GET(self):
            if self.path == "/go-on":
                may_go_on.set()
            super().do_GET()

        def copyfile(self, source, target):
            contents = source.read()
            target.write(contents[:-1024])
            if self.path.endswith(".data"):
                may_go_on.wait(60)
            target.write(contents[-1024:])

    with serve.serving(Handler) as address, browser.new_page() as page:
        site = Site(address, tmp_path)
        yield Tab(page, site), site.url(model)
        may_go_on.set()


def test_weights_go_to_the_gpu_while_the_rest_is_arriving(stalling):
    tab, model = stalling
    result = tab.run(
        LOOK_UP
        + """
        const queue = (await ks.env.webgpu.device).queue;
        let progress;
        let arrivedAtFirstUpload;
        let uploadedBytes = 0;
        queue.writeBuffer = (buffer, offset, data, ...rest) => {
            if (data.length > 1e6) {
                arrivedAtFirstUpload ??= progress.done;
                uploadedBytes += data.length;
                fetch("/go-on");
            }
            GPUQueue.prototype.writeBuffer.call(queue, buffer, offset, data, ...rest);
        };
        const session = await ks.InferenceSession.create(model,
            { onProgress: (latest) => (progress = latest) });
        return { y: await lookUp(session), progress, arrivedAtFirstUpload, uploadedBytes };
        """,
        model=model,
    )
    size = 32 << 20
    assert result["y"] == [3] * WIDTH
    assert result["progress"] == {"label": "the weights.data", "done": size, "total": size, "unit": "bytes"}
    assert result["arrivedAtFirstUpload"] < size
    assert result["uploadedBytes"] == size


def test_a_download_can_be_aborted(stalling):
    tab, model = stalling
    result = tab.run(
        LOOK_UP
        + """
        const controller = new AbortController();
        const onProgress = ({ done }) => done > 20e6 && controller.abort();
        const { name } = await failure(
            ks.InferenceSession.create(model, { signal: controller.signal, onProgress }));
        await fetch("/go-on");
        return [name, await lookUp(await ks.InferenceSession.create(model))];
        """,
        model=model,
    )
    assert result == ["AbortError", [3] * WIDTH]


def test_a_stalled_download_holds_up_no_other_call(stalling):
    tab, model = stalling
    result = tab.run(
        LOOK_UP
        + """
        const queue = (await ks.env.webgpu.device).queue;
        const firstUpload = Promise.withResolvers();
        queue.writeBuffer = (buffer, offset, data, ...rest) => {
            if (data.length > 1e6) firstUpload.resolve();
            GPUQueue.prototype.writeBuffer.call(queue, buffer, offset, data, ...rest);
        };
        let hasArrived = false;
        const onProgress = ({ done }) => (hasArrived = done === 32 << 20);
        const creating = ks.InferenceSession.create(model, { onProgress });
        await firstUpload.promise;
        const meanwhile = [await ks.neg([1]).array(), hasArrived];
        await fetch("/go-on");
        return [meanwhile, await lookUp(await creating)];
        """,
        model=model,
    )
    assert result == [[[-1], False], [3] * WIDTH]
