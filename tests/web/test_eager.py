"""Eager tensors: their lifetimes and errors, and what `time`, `profile` and debug mode see of them."""

import re

import numpy as np
import pytest

DOUBLING = (
    "g (int64[2] ids, float[2] x) => (int64[2] twice, float[2] y) { twice = Add(ids, ids) y = Add(x, x) }"
)

# Rounds what is read from the buffers of timestamps, as Chromium does unless it has its flags for developers.
ROUND_TIMESTAMPS = """
const getMappedRange = GPUBuffer.prototype.getMappedRange;
GPUBuffer.prototype.getMappedRange = function (...range) {
    const bytes = getMappedRange.apply(this, range);
    if (this.label.includes("timestamp")) {
        const ticks = new BigUint64Array(bytes);
        ticks.set(ticks.map((tick) => tick & ~0xffffn));
    }
    return bytes;
};"""


@pytest.fixture
def tab(tab):
    tab.run("await ks.ready();")
    return tab


def test_ops_chain_with_no_await_and_keep_their_own_copy_of_the_values(tab):
    result = tab.run(
        """
        const values = Float32Array.of(1, 2, 3, 4);
        const y = ks.tidy(() =>
            ks.tensor(values, [2, 2]).matMul([[1, 0], [0, -1]]).add(1).relu().concat(ks.ones([1, 2])));
        values.fill(0);
        const reading = y.array();
        y.dispose();
        return [y.shape, y.dtype, y.size, y.rank, String(y), await reading];
        """
    )
    assert result == [[3, 2], "float32", 6, 2, "Tensor float32[3, 2]", [[2, 0], [4, 0], [1, 1]]]


def test_tidy_frees_all_but_what_is_returned_or_kept(tab):
    result = tab.run(
        """
        const figures = async () => {
            const { numTensors, numDataBuffers, numBytes } = ks.memory();
            return [numTensors, numDataBuffers, numBytes, (await ks.deviceMemory()).numBytesInGPU];
        };
        const before = await figures();
        const growth = async () => (await figures()).map((figure, index) => figure - before[index]);
        let kept, dropped;
        const returned = ks.tidy(() => {
            dropped = ks.ones([1000]);
            ks.tidy("inner", () => void (kept = ks.keep(dropped.sum())));
            const y = dropped.slice(0, 4).exp();
            return { nested: [y, y.reshape([2, 2])] };
        });
        await failure(() => ks.tidy(() => ks.ones([3]).matMul(ks.ones([2, 2]))));
        const held = await growth();
        const sum = await kept.array();
        ks.dispose([kept, returned]);
        return [held, await growth(), sum, dropped.isDisposed];
        """
    )
    assert result == [[3, 2, 36, 20], [0, 0, 0, 0], 1000, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ks.zeros([2, 3]).matMul(ks.zeros([4, 2]))", r"^matMul: inner sizes differ.*\[2, 3\].*\[4, 2\]"),
        ("ks.add([1, 2], [1, 2, 3])", r"^add: .*\[2\].*\[3\]"),
        ("ks.tensor([[1, 2], [3]])", "^tensor: the values are ragged"),
        ("ks.tensor([1, '2'])", "^tensor: element 1 is a value of the type string"),
        ("ks.tensor([1, 2, 3], [2, 2])", r"^tensor: the shape \[2, 2\] has 4 elements, but there are 3"),
        ("ks.zeros([2], 'float64')", '^zeros: the dtype is .* not "float64"'),
        ("ks.zeros(3)", "^zeros: a shape is an array"),
        ("ks.zeros([1e6, 1e6])", "^zeros: .*too large"),
        ("ks.ones([2]).sum(1)", r"^sum: float32\[2\] has no axis 1"),
        ("ks.ones([2]).softmax(0.5)", r"^softmax: float32\[2\] has no axis 0.5"),
        ("ks.ones([6]).reshape([4, -1])", "^reshape: .* does not fill"),
        ("ks.oneHot([0], -3)", "^oneHot: the depth -3 is not"),
        ("ks.ones([2]).topk(1.5)", "^topk: .* has no 1.5 greatest"),
        ("ks.ones([2]).pad([[-1, 0]])", "^pad: .* needs a pair of sizes"),
        ("ks.exp(undefined)", "^exp: it takes eager tensors, numbers or arrays, not undefined"),
        ("ks.exp(new ks.Tensor('float32', [1]))", "^exp: .*fromSessionTensor"),
        (
            "ks.conv2d(ks.ones([1, 3, 8, 8]), ks.ones([2, 2, 3, 1]), 1, 'same')",
            "^conv2d: an input of 8 channels",
        ),
        ("ks.maxPool(ks.ones([4, 4, 1]), 2, 2, 'full')", '^maxPool: pad is .* not "full"'),
        ("{ const x = ks.ones([1]); x.dispose(); x.neg(); }", "^neg: .* is disposed"),
        ("ks.ones([1]).dataSync()", r"await tensor.data\(\)"),
        ("ks.tidy(async () => {})", "cannot wait for a promise"),
    ],
)
def test_a_wrong_call_throws_at_once_and_names_its_cause(tab, call, message):
    error = tab.run(f"const work = () => {call}; return failure(() => void ks.tidy(work));")
    assert (error["name"], error["kind"]) == ("KernscopeError", "invalid")
    assert re.search(message, error["message"]), error["message"]


def test_an_error_that_only_the_gpu_sees_reaches_whatever_depends_on_it(tab):
    error, unaffected = tab.run(
        """
        const [bad, good] = ks.tidy(() => [ks.gather([1, 2], [5]).add(1), ks.add([1, 2], 1)]);
        return [await failure(bad.data()), await good.array()];
        """
    )
    assert "Gather" in error["message"]
    assert unaffected == [2, 3]


def test_a_seed_repeats_random_values_of_the_right_distribution(tab):
    normal, again, other, uniform = tab.run(
        """
        const normal = (seed) => ks.randomNormal([4000], 3, 2, "float32", seed);
        const tensors = [normal("a"), normal("a"), normal("b"), ks.randomUniform([4000], -2, 2, "int32", 1)];
        return Promise.all(tensors.map((tensor) => tensor.array()));
        """
    )
    assert normal == again != other
    np.testing.assert_allclose([np.mean(normal), np.std(normal)], [3, 2], atol=0.1)
    np.testing.assert_allclose(np.bincount(np.add(uniform, 2)), [1000] * 4, atol=100)


def test_a_uniform_value_does_not_round_up_to_its_bound(tab):
    assert tab.run("return ks.randomUniform([1000], 1e6, 1e6 + 1, 'float32', 1).max().array();") < 1e6 + 1


def test_tensors_pass_to_and_from_a_session_in_order_with_its_runs(tab, site):
    result = tab.run(
        """
        const session = await ks.InferenceSession.create(model, { preferredOutputLocation: "gpu-buffer" });
        const ids = await ks.range(1, 3, 1, "int32").toSessionTensor("int64");
        const running = session.run({ ids, x: await ks.neg([1, 2]).toSessionTensor() });
        const meanwhile = ks.square([3]).array();
        const { twice, y } = await running;
        const refused = await failure(() => ks.fromSessionTensor(twice));
        const sum = ks.fromSessionTensor(y).mul(ks.fromSessionTensor(twice, "int32"));
        y.dispose();
        return [await sum.array(), await meanwhile, refused.message.includes("no int64")];
        """,
        model=site.add_model(DOUBLING),
    )
    assert result == [[-4, -16], [9], True]


def test_a_profile_lists_the_kernels_with_their_memory_and_their_lines(tab, site):
    script = site.add(
        "layer.js", b"export function layer(x) {\n  const y = x.matMul(x);\n  return y.sum(1);\n}\n"
    )
    profile = tab.run(
        """
        const { layer } = await import(script);
        const x = ks.ones([64, 64]);
        const profiling = ks.profile(() => ks.tidy(() => layer(x)));
        x.exp();
        const { result, report, ...figures } = await profiling;
        return { ...figures, first: (await result.data())[0], report: report.toJSON(), text: String(report) };
        """,
        script=script,
    )
    assert (profile["first"], profile["newTensors"], profile["newBytes"]) == (4096, 1, 256)
    assert profile["kernelNames"] == ["MatMul", "Sum"]
    matmul = profile["kernels"][0]
    assert (matmul["inputShapes"], matmul["outputShapes"]) == ([[64, 64]] * 2, [[64, 64]])
    assert (matmul["bytesAdded"], matmul["tensorsAdded"]) == (16384, 1)
    assert profile["peakBytes"] >= matmul["totalBytesSnapshot"] >= 2 * 16384
    assert matmul["kernelTimeMs"] > 0
    assert [kernel["caller"].rsplit("/")[-1] for kernel in profile["report"]["kernels"]] == [
        "layer.js:2",
        "layer.js:3",
    ]
    assert "layer.js:2" in profile["text"]


def test_time_takes_an_async_function_and_passes_on_its_failure(tab):
    timing, idle, error = tab.run(
        """
        const timing = await ks.time(async () => {
            await ks.ones([64, 64]).matMul(ks.ones([64, 64])).data();
        });
        const error = await failure(ks.time(() => { throw new TypeError("mine"); }));
        return [timing, await ks.time(() => {}), error];
        """
    )
    assert timing["kernelMs"] > 0
    assert set(timing) == {"wallMs", "kernelMs", "kernelDoubtMs", "uploadWaitMs", "downloadWaitMs"}
    assert (idle["kernelMs"], error["message"]) == (0, "mine")


def test_debug_mode_logs_each_kernel_and_finds_a_nan(tab, site):
    script = site.add("bad.js", b"export const bad = (ks) =>\n  ks.log([1, -1]).abs();\n")
    lines, warnings, error = tab.run(
        """
        const { bad } = await import(script);
        const lines = [];
        const warnings = [];
        // Nothing is read, and the lines still come.
        await new Promise((resolve) => {
            const warn = (text) => warnings.push(text) === 2 && resolve();
            ks.enableDebugMode({ log: (line) => lines.push(line), warn });
            bad(ks);
        });
        ks.enableDebugMode({ log: () => {}, onNonFinite: "fail" });
        const error = await failure(bad(ks).data());
        await ks.disableDebugMode();
        await bad(ks).data();
        return [lines, warnings, error];
        """,
        script=script,
    )
    assert [line.split()[0] for line in lines] == ["Log", "Abs"]
    assert re.match("Found NaN in the result of 'Log': 1 of 2 .*bad.js:2$", warnings[0])
    assert (error["kind"], error["message"]) == ("not-finite", warnings[0])


def test_rounded_timestamps_are_noticed_and_a_benchmark_averages_them(new_tab):
    tab = new_tab(ROUND_TIMESTAMPS)
    result = tab.run(
        """
        await ks.ready();
        const x = ks.ones([32, 32]);
        let calls = 0;
        const work = () => {
            calls += 1;
            return x.matMul(x).add(ks.ones([32]));
        };
        const report = await ks.benchmark(work, { seconds: 0 });
        const { numTensors } = ks.memory();
        return { calls, numTensors, report: report.toJSON(), timing: await ks.time(() => x.exp()) };
        """
    )
    assert (result["calls"], result["numTensors"]) == (1, 1)
    report = result["report"]
    assert [kernel["name"] for kernel in report["kernels"]] == ["MatMul", "Add"]
    assert [report["clock_step_ms"], result["timing"]["kernelDoubtMs"]] == pytest.approx([0.065536] * 2)
    assert report["runs"] >= 5
    assert all(0 < kernel["doubt_ms"] <= 0.065536 for kernel in report["kernels"])
    assert tab.take_faults() == []


def test_ops_need_a_device_and_a_lost_one_takes_its_tensors_along(new_tab):
    early, lost, counts, recovered = new_tab().run(
        """
        const early = await failure(() => ks.ones([1]));
        await ks.ready();
        const x = ks.ones([1]);
        const device = await ks.env.webgpu.device;
        device.destroy();
        await device.lost;
        await ks.ready();
        const lost = [await failure(() => x.neg()), await failure(x.data())];
        const counts = [ks.memory().numTensors];
        x.dispose();
        counts.push(ks.memory().numTensors);
        return [early, lost, counts, await ks.ones([1]).neg().array()];
        """
    )
    assert "await ready()" in early["message"]
    assert [error["kind"] for error in lost] == ["device"] * 2
    assert counts == [0, 0]
    assert recovered == [-1]


def test_the_one_backend_can_be_set(tab):
    results = tab.run(
        """
        const refused = await failure(ks.setBackend("webgl"));
        const isSet = await ks.setBackend("webgpu");
        return [refused.kind, isSet, ks.getBackend(), await ks.tensor([1.5]).asType("int32").array()];
        """
    )
    assert results == ["unsupported", True, "webgpu", [1]]
