"""Bad files, bad inputs, a browser that lacks something, and a device or an instance that fails."""

import pytest

RUN = """
    const run = (session) => session.run({ x: new ks.Tensor("float32", [1, 2], [1, 2]) });
    const runAnew = async () => [...(await run(await ks.InferenceSession.create(model))).twice.data];
"""


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"<!doctype html><title>Sign in</title>", "it is a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"\x08\x08\x3a\x7f\x0a", "truncated or damaged"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tab, site, contents, cause):
    error = tab.run("return failure(ks.InferenceSession.create(url))", url=site.add("bad.onnx", contents))
    assert (error["name"], error["kind"]) == ("KernscopeError", "invalid")
    assert error["message"].startswith("bad.onnx: not an ONNX model") and cause in error["message"]


def test_an_unsupported_operator_is_named(tab, site):
    model = site.add_model("g (float[1] x) => (float[1] y) { y = Conjure(x) }")
    error = tab.run("return failure(ks.InferenceSession.create(model))", model=model)
    assert error["kind"] == "unsupported" and "Conjure" in error["message"]


def test_bad_feeds_are_named(tab, model):
    messages = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const x = new ks.Tensor("float32", [1, 2], [1, 2]);
        const attempts = [
            () => session.run({}),
            () => session.run(x),
            () => session.run({ x: [1, 2] }),
            () => session.run({ x: new ks.Tensor("int32", [1, 2], [1, 2]) }),
            () => session.run({ x: { type: "float32", dims: [2 ** 32 + 1, 2], data: x.data } }),
            () => new ks.Tensor("float32", [1, 2], [3]),
            () => new ks.Tensor("float32", new Float64Array(1)),
            () => new ks.Tensor("string", ["a"]),
        ];
        return (await Promise.all(attempts.map(failure))).map((error) => error.message);
        """,
        model=model,
    )
    causes = [
        "'x'",
        "a tensor under each input's name",
        "input 'x': it is not a Tensor",
        "input 'x' is i32[1, 2], but the model takes f32[rows, 2]",
        "past the limit of 2^31 elements",
        "2 values do not fill the shape [3]",
        "takes a Float32Array or an array, not a Float64Array",
        "no tensors of type 'string'",
    ]
    for message, cause in zip(messages, causes, strict=True):
        assert cause in message


def test_an_index_out_of_range_is_an_error_wherever_the_output_goes(tab, site):
    model = site.add_model("g (float[2] x, int32[1] i) => (float[1] y) { y = Gather(x, i) }")
    messages = tab.run(
        """
        const feeds = { x: new ks.Tensor("float32", [1, 2]), i: new ks.Tensor("int32", [7]) };
        const messages = [];
        for (const preferredOutputLocation of ["cpu", "gpu-buffer"]) {
            const session = await ks.InferenceSession.create(model, { preferredOutputLocation });
            messages.push((await failure(session.run(feeds))).message);
        }
        return messages;
        """,
        model=model,
    )
    assert all("Gather" in message and "7" in message for message in messages), messages


@pytest.mark.parametrize(
    ("removal", "need"),
    [
        ("delete Navigator.prototype.gpu", "needs WebGPU"),
        ("delete WebAssembly.Suspending", "(JSPI)"),
        ("GPU.prototype.requestAdapter = async () => null", "offers no GPU adapter"),
    ],
)
def test_a_browser_is_told_what_it_lacks(new_tab, model, removal, need):
    errors = new_tab(removal).run(
        "return [await failure(ks.checkSupport()), await failure(ks.InferenceSession.create(model))]",
        model=model,
    )
    assert all(error["kind"] == "no-device" and need in error["message"] for error in errors), errors


def test_a_lost_device_fails_its_calls_and_a_new_session_works(new_tab, model):
    tab = new_tab()
    *errors, result = tab.run(
        RUN
        + """
        const session = await ks.InferenceSession.create(model,
            { preferredOutputLocation: { negated: "gpu-buffer" } });
        const { negated } = await run(session);
        const device = ks.env.webgpu.device;
        // The device is lost while a run waits for it, and the wait is never answered.
        device.queue.onSubmittedWorkDone = () => new Promise(() => device.destroy());
        const during = await Promise.all([failure(run(session)), failure(run(session))]);
        const result = await runAnew();
        const after = [await failure(run(session)), await failure(negated.getData())];
        negated.dispose();
        await session.release();
        return [...during, ...after, result];
        """,
        model=model,
    )
    assert all(error["kind"] == "device" and "create them again" in error["message"] for error in errors), (
        errors
    )
    assert result == [2, 4]


def test_a_panic_is_an_error_and_a_new_session_works(new_tab, model):
    *errors, result = new_tab().run(
        RUN
        + """
        const session = await ks.InferenceSession.create(model);
        // wgpu panics if this throws, as it does on a browser that is out of memory.
        ks.env.webgpu.device.queue.writeBuffer = () => {
            throw new Error("no room");
        };
        return [...(await Promise.all([failure(run(session)), failure(run(session))])), await runAnew()];
        """,
        model=model,
    )
    assert all(error["kind"] == "internal" and "no room" in error["message"] for error in errors), errors
    assert result == [2, 4]


def test_an_allocation_that_fails_late_is_tried_again(new_tab, site):
    model = site.add_model("g (float[2] x) => (float[2] y) <float[2] w = {10, 20}> { y = Add(x, w) }")
    refused, result = new_tab().run(
        """
        const session = await ks.InferenceSession.create(model);
        const device = ks.env.webgpu.device;
        // The second buffer, which is the weight's, is invalid, and its scope says that memory ran out.
        let buffers = 0;
        let refused = 0;
        device.createBuffer = (descriptor) => {
            if (descriptor.label !== "kernscope tensor" || ++buffers !== 2) {
                return GPUDevice.prototype.createBuffer.call(device, descriptor);
            }
            refused += 1;
            device.popErrorScope = () => {
                delete device.popErrorScope;
                return device.popErrorScope().then(() => new GPUOutOfMemoryError("full"));
            };
            return GPUDevice.prototype.createBuffer.call(device, { ...descriptor, usage: 0 });
        };
        const { y } = await session.run({ x: new ks.Tensor("float32", [1, 2]) });
        return [refused, [...y.data]];
        """,
        model=model,
    )
    assert (refused, result) == (1, [11, 22])


def test_a_shader_that_the_browser_rejects_gives_way_to_the_next_kernel(new_tab, site):
    tab = new_tab("""
        const create = GPUDevice.prototype.createShaderModule;
        GPUDevice.prototype.createShaderModule = function ({ label, code }) {
            return create.call(this, { label, code: label === "matrix-vector" ? `${code} nonsense` : code });
        };
    """)
    model = site.add_model("g (float[1, 2] x, float[2, 2] w) => (float[1, 2] y) { y = MatMul(x, w) }")
    result = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const x = new ks.Tensor("float32", [1, 2], [1, 2]);
        const w = new ks.Tensor("float32", [1, 10, 100, 1000], [2, 2]);
        const { y } = await session.run({ x, w });
        const { kernels, warnings } = await session.profile({ x, w }, { seconds: 0 });
        return { y: [...y.data], declined: kernels[0].declined, warnings };
        """,
        model=model,
    )
    assert result["y"] == [201, 2010]
    assert result["declined"][0]["kernel"] == "matrix_vector"
    assert "nonsense" in result["declined"][0]["reason"]
    assert "shader rejected" in [warning["title"] for warning in result["warnings"]]
