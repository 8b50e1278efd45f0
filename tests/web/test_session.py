"""Sessions and tensors, as a program for onnxruntime-web uses them."""

import io

import numpy as np


def test_a_model_loads_from_each_kind_of_source(tab, model):
    results = tab.run(
        """
        const bytes = await (await fetch(model)).arrayBuffer();
        const padded = new Uint8Array([9, 9, ...new Uint8Array(bytes), 9]);
        const sources = [[model], [new URL(model, location)], [bytes], [padded.subarray(2, -1)],
                         [padded.buffer, 2, bytes.byteLength, {}], [new Blob([bytes])]];
        const results = [];
        for (const source of sources) {
            const session = await ks.InferenceSession.create(...source);
            const { twice } = await session.run({ x: new ks.Tensor("float32", [1, 2.5], [1, 2]) });
            results.push([twice.type, twice.dims, [...twice.data]]);
            await session.release();
        }
        return results;
        """,
        model=model,
    )
    assert results == [["float32", [1, 2], [2, 5]]] * 6


def test_metadata_has_types_and_axes(tab, model):
    described = tab.run(
        """
        const open = await ks.InferenceSession.create(model, { executionProviders: ["webgpu"] });
        const fixed = await ks.InferenceSession.create(model,
            { freeDimensionOverrides: { rows: 3, other: 1 } });
        const { feeds } = await fixed.makeUpInputs();
        return [open.inputNames, open.outputNames, open.inputMetadata,
                fixed.outputMetadata[1].shape, feeds.x.dims];
        """,
        model=model,
    )
    x = {"name": "x", "isTensor": True, "type": "float32", "shape": ["rows", 2]}
    assert described == [["x"], ["twice", "negated"], [x], [3, 2], [3, 2]]


def test_fetches_choose_the_outputs_and_may_give_tensors_to_fill(tab, model):
    results = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const feeds = { x: new ks.Tensor(new Float32Array([1, 2]), [1, 2]) };
        const target = new ks.Tensor(new Float32Array(2), [1, 2]);
        const filled = await session.run(feeds, { negated: target, twice: null });
        return {
            listed: Object.keys(await session.run(feeds, ["negated"])),
            withOptions: Object.keys(await session.run(feeds, { logSeverityLevel: 3 })),
            filled: [filled.negated === target, [...target.data], [...filled.twice.data]],
            unknown: (await failure(session.run(feeds, ["y"]))).message,
            misfit: (await failure(session.run(feeds, { twice: target.reshape([2]) }))).message,
        };
        """,
        model=model,
    )
    assert results == {
        "listed": ["negated"],
        "withOptions": ["twice", "negated"],
        "filled": [True, [-1, -2], [2, 4]],
        "unknown": "The model has no output 'y'. It has 'twice', 'negated'.",
        "misfit": "output 'twice' is float32[1, 2], but its tensor in the fetches is float32[2]",
    }


def test_a_tensor_that_does_not_fit_its_fetch_leaves_no_output_on_the_gpu(new_tab, model):
    before, after = new_tab().run(
        """
        const session = await ks.InferenceSession.create(model, { preferredOutputLocation: "gpu-buffer" });
        const feeds = { x: new ks.Tensor(new Float32Array([1, 2]), [1, 2]) };
        const buffersAfterFailure = async () => {
            await failure(session.run(feeds, { twice: new ks.Tensor(new Float32Array(3)), negated: null }));
            return (await ks.deviceMemory()).numDataBuffers;
        };
        return [await buffersAfterFailure(), await buffersAfterFailure()];
        """,
        model=model,
    )
    assert after == before


def test_int64_bool_and_float16_keep_their_values(tab, site):
    model = site.add_model("""g (int64[2] i, bool[2] b, float16[2] h) =>
        (int64[2] j, bool[2] c, float16[2] k) {
        j = Add(i, i)
        c = Not(b)
        k = Neg(h)
    }""")
    results = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const outputs = await session.run({
            i: new ks.Tensor("int64", [2n ** 60n + 1n, -3]),
            b: new ks.Tensor([true, false]),
            h: new ks.Tensor("float16", new Uint16Array([0x3e00, 0xc000])),
        });
        return Object.values(outputs).map(({ data }) => `${data.constructor.name} ${data}`);
        """,
        model=model,
    )
    assert results == [f"BigInt64Array {2**61 + 2},-6", "Uint8Array 0,1", "Float16Array -1.5,2"]


def test_a_shape_may_depend_on_the_data(tab, site):
    model = site.add_model("g (float[5] x) => (int64[1, n] found) { found = NonZero(x) }")
    results = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const results = [];
        for (const values of [[0, 3, 0, 1, 0], [0, 0, 0, 0, 0], [1, 1, 0, 0, 1]]) {
            const { found } = await session.run({ x: new ks.Tensor("float32", values) });
            results.push([found.dims, Array.from(found.data, Number)]);
        }
        return results;
        """,
        model=model,
    )
    assert results == [[[1, 2], [1, 3]], [[1, 0], []], [[1, 3], [0, 1, 4]]]


def test_large_inputs_arrive_whole_and_stay_apart(tab, site):
    model = site.add_model("g (int32[n] a, int32[n] b) => (int32[n] y) { y = Sub(a, b) }")
    wrong = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const multiplesOf = (factor) =>
            new ks.Tensor(Int32Array.from({ length: 300_001 }, (_, at) => factor * at));
        const runs = [3, 5].map((factor) => session.run({ a: multiplesOf(factor), b: multiplesOf(1) }));
        return (await Promise.all(runs))
            .map(({ y }, run) => y.data.findIndex((value, at) => value !== (2 + 2 * run) * at));
        """,
        model=model,
    )
    assert wrong == [-1, -1]


def test_a_large_input_that_is_detached_during_its_upload_is_an_error(tab, site):
    error = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const x = new Int32Array(2_000_000);
        const { unmap } = GPUBuffer.prototype;
        GPUBuffer.prototype.unmap = function () {
            GPUBuffer.prototype.unmap = unmap;
            x.buffer.transfer();
            this.unmap();
        };
        return failure(session.run({ x: new ks.Tensor(x) }));
        """,
        model=site.add_model("g (int32[n] x) => (int32[n] y) { y = Neg(x) }"),
    )
    assert "detached" in error["message"]


def test_an_input_past_all_staging_buffers_arrives_whole_and_so_does_the_next(tab, site):
    model = site.add_model("g (int32[n] x, int32[m] at) => (int32[m] y) { y = Gather(x, at) }")
    wrong = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const x = new Int32Array(17_000_001);
        const at = Int32Array.from({ length: 1001 }, (_, step) => 17_000 * step);
        const wrong = [];
        for (const offset of [1, 2]) {
            for (const index of at) x[index] = index + offset;
            const { y } = await session.run({ x: new ks.Tensor(x), at: new ks.Tensor(at) });
            wrong.push(at.findIndex((index, step) => y.data[step] !== index + offset));
        }
        await session.release();
        return wrong;
        """,
        model=model,
    )
    assert wrong == [-1, -1]


def test_a_step_past_32_bits_is_not_truncated(tab, site):
    model = site.add_model("""g (float[3] x) => (float[n] y) {
        starts = Constant<value_ints = [0]>()
        ends = Constant<value_ints = [9223372036854775807]>()
        steps = Constant<value_ints = [4294967297]>()
        y = Slice(x, starts, ends, starts, steps)
    }""")
    result = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        return [...(await session.run({ x: new ks.Tensor("float32", [5, 6, 7]) })).y.data];
        """,
        model=model,
    )
    assert result == [5]


def test_outputs_stay_on_the_gpu_and_can_be_fed_again(tab, model):
    results = tab.run(
        """
        const session = await ks.InferenceSession.create(model,
            { preferredOutputLocation: { twice: "gpu-buffer" } });
        const first = await session.run({ x: new ks.Tensor("float32", [1, 2], [1, 2]) });
        // Frameworks and transformers.js hand tensors on through proxies.
        const running = session.run({ x: new Proxy(first.twice, {}) });
        const locations = [first.twice.location, first.negated.location];
        const early = (await failure(() => first.twice.data)).message;
        first.twice.dispose();
        const { twice } = await running;
        const data = [...(await twice.getData(true))];
        const disposed = (await failure(session.run({ x: first.twice }))).message;
        return { locations, early, data, after: twice.location, disposed };
        """,
        model=model,
    )
    assert results == {
        "locations": ["gpu-buffer", "cpu"],
        "early": "The tensor is on the GPU: await getData() for its elements.",
        "data": [4, 8],
        "after": "cpu",
        "disposed": "input 'x': The tensor has been disposed.",
    }


def test_a_users_own_buffers_are_read_and_written(tab, model):
    results = tab.run(
        """
        const session = await ks.InferenceSession.create(model, { preferredOutputLocation: "gpu-buffer" });
        const device = await ks.env.webgpu.device;
        const { COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
        const tensorIn = (usage) =>
            ks.Tensor.fromGpuBuffer(device.createBuffer({ size: 8, usage }), { dims: [1, 2] });
        const read = async (source) => {
            const staging = device.createBuffer({ size: 8, usage: MAP_READ | COPY_DST });
            const encoder = device.createCommandEncoder();
            encoder.copyBufferToBuffer(source, 0, staging, 0, 8);
            device.queue.submit([encoder.finish()]);
            await staging.mapAsync(GPUMapMode.READ);
            return [...new Float32Array(staging.getMappedRange())];
        };
        const x = tensorIn(COPY_SRC | COPY_DST);
        const twice = tensorIn(COPY_SRC | COPY_DST);
        device.queue.writeBuffer(x.gpuBuffer, 0, new Float32Array([3, 4]));
        const { negated } = await session.run({ x }, { twice, negated: null });
        const refused = await failure(session.run({ x: tensorIn(COPY_DST) }));
        return [await read(twice.gpuBuffer), await read(negated.gpuBuffer), refused.kind];
        """,
        model=model,
    )
    assert results == [[6, 8], [-3, -4], "invalid"]


def test_a_buffer_that_can_be_written_is_its_tensors_own(tab, site):
    model = site.add_model("""g (float[2] x) => (float[2] w, float[2] y, float[2] y2, float[2] same)
        <float[2] weight = {1, 2}> {
        w = Identity(weight)
        y = Add(x, weight)
        y2 = Identity(y)
        same = Identity(x)
    }""")
    results = tab.run(
        """
        const session = await ks.InferenceSession.create(model, { preferredOutputLocation: "gpu-buffer" });
        const { queue } = await ks.env.webgpu.device;
        const eager = ks.tensor([10, 20]);
        const x = await eager.toSessionTensor();
        const first = await session.run({ x });
        const tensors = [x, ...Object.values(first)];
        const buffers = new Set(tensors.map((tensor) => tensor.gpuBuffer)).size;

        const taken = ks.fromSessionTensor(first.y);
        const zeros = ks.zeros([2]);
        await session.run({ x }, { y: await zeros.toSessionTensor(), y2: first.w });
        for (const tensor of tensors) queue.writeBuffer(tensor.gpuBuffer, 0, Float32Array.of(-1, -1));
        const { y } = await session.run({ x: new ks.Tensor("float32", [10, 20]) });
        const arrays = await Promise.all([eager, taken, zeros].map((tensor) => tensor.array()));
        return [buffers, [...await y.getData()], ...arrays];
        """,
        model=model,
    )
    assert results == [5, [11, 22], [10, 20], [11, 22], [0, 0]]


def test_a_scalar_input_takes_a_vector_of_one(tab, site):
    model = site.add_model("""g (int64 rate, float[] free) => (int64 negated, float[] same) {
        negated = Neg(rate)
        same = Abs(free)
    }""")
    results = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const free = new ks.Tensor("float32", [3]);
        const onHost = new ks.Tensor("int64", [16000]);
        const results = [];
        for (const rate of [onHost, await ks.tensor([16000]).toSessionTensor("int64")]) {
            const { negated, same } = await session.run({ rate, free });
            results.push([negated.dims, Number(negated.data[0]), same.dims]);
        }
        return [...results, (await session.check({ rate: onHost, free })).passed];
        """,
        model=model,
    )
    assert results == [[[], -16000, [1]], [[], -16000, [1]], True]


def test_inputs_come_from_an_archive_or_are_made_up(tab, site, model):
    archive = io.BytesIO()
    np.savez_compressed(archive, np.array([[1.5, 2.0]]))
    from_file, made_up = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const file = new File([await (await fetch(archive)).blob()], "inputs.npz");
        const summary = ({ feeds, notices }) => [feeds.x.type, [...feeds.x.data], notices];
        return [summary(await session.makeUpInputs({ file })),
                summary(await session.makeUpInputs({ dims: { rows: 2 }, values: { x: [7, 0.5] } }))];
        """,
        model=model,
        archive=site.add("inputs.npz", archive.getvalue()),
    )
    assert from_file == [
        "float32",
        [1.5, 2],
        ["converted input 'x' f64[1, 2] to the f32 that the model takes"],
    ]
    assert made_up[:2] == ["float32", [7, 0.5, 7, 0.5]]


def test_a_worker_runs_a_model(tab, site, model):
    script = b"""
        import { InferenceSession, Tensor } from "/kernscope.js";
        onmessage = async ({ data: model }) => {
            const session = await InferenceSession.create(model);
            postMessage((await session.run({ x: new Tensor("float32", [1, 2], [1, 2]) })).negated.data);
        };
    """
    result = tab.run(
        """
        const worker = new Worker(script, { type: "module" });
        worker.postMessage(model);
        const { data } = await new Promise(
            (resolve, reject) => Object.assign(worker, { onmessage: resolve, onerror: reject }));
        worker.terminate();
        return [...data];
        """,
        model=model,
        script=site.add("worker.js", script),
    )
    assert result == [-1, -2]


def test_a_profile_has_the_saved_fields_a_page_and_a_trace(tab, model):
    profile = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const profile = await session.profile({}, { dims: { rows: 4096 }, seconds: 0 });
        return { saved: JSON.parse(JSON.stringify(profile)), kernels: profile.kernels, text: String(profile),
                 page: profile.toHTML(), trace: JSON.parse(profile.toTrace()) };
        """,
        model=model,
    )
    assert [kernel["name"] for kernel in profile["kernels"]] == ["Add", "Neg"]
    assert all(kernel["time_ms"] > 0 for kernel in profile["kernels"])
    assert profile["saved"]["title"] == "model.onnx"
    assert profile["saved"]["inputs"][0]["shape"] == [4096, 2]
    assert "Neg" in profile["text"]
    assert profile["page"].lower().startswith("<!doctype html>")
    assert any(event["name"] == "Neg" for event in profile["trace"]["traceEvents"])


def test_sizes_and_values_that_are_none_are_named(tab, model):
    messages = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const options = [{ dims: { rows: 1.5 } }, { shapes: { x: [-1, 2] } }, { values: { x: "1" } }];
        const errors = await Promise.all(options.map((given) => failure(session.makeUpInputs(given))));
        return errors.map(({ message }) => message);
        """,
        model=model,
    )
    assert messages == [
        "dims: 'rows' must be a whole number from 0 to 2^32 - 1, not 1.5.",
        "shapes: 'x' must be a list of whole numbers from 0 to 2^32 - 1, not [-1, 2].",
        "values: 'x' must be a finite number or a list of them, not the string 1.",
    ]


def test_the_rest_of_onnxruntime_webs_interface_is_accepted(tab, model):
    has_info, mistyped = tab.run(
        """
        const ort = ks.default;
        ort.env.webgpu.profiling.mode = "default";
        const session = await ort.InferenceSession.create(model);
        session.startProfiling();
        session.endProfiling();
        const preferredOutputLocation = { twise: "gpu-buffer" };
        return [ort.env.webgpu.adapter.info instanceof GPUAdapterInfo,
                (await failure(ort.InferenceSession.create(model, { preferredOutputLocation }))).message];
        """,
        model=model,
    )
    assert has_info
    assert mistyped == "The model has no output 'twise'. It has 'twice', 'negated'."
    [warning] = tab.take_faults()
    assert "session.profile" in warning
