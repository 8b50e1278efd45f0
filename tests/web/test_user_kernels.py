"""Users' WGSL kernels."""

import re

import onnx.parser
import pytest

BINDINGS = """@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
"""
SCALE = (
    BINDINGS
    + """@group(0) @binding(2) var<uniform> factor: f32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] = factor * x[id.x]; }
}"""
)
# Only a browser refuses this: naga does not ask where a barrier stands.
DIVERGENT_BARRIER = (
    BINDINGS
    + """@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < 3 { workgroupBarrier(); }
    y[id.x] = x[id.x];
}"""
)
SUBGROUP_MAX = (
    "enable subgroups;\n"
    + BINDINGS
    + """@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = subgroupMax(x[id.x]);
    if id.x < 4 { // This comment must not be taken for the directive enable
        return;
    }
    y[id.x] = 0;
}"""
)
SCALING_MODEL = """<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
g (float[2] x) => (float[2] y) { y = com.example.Scale<factor = 3.0>(x) }"""


@pytest.fixture
def tab(tab):
    tab.run(
        """
        await ks.registerKernel({
            kernelName: "Scale",
            wgsl,
            outputs: ([x]) => {
                if (x.dtype !== "float32") throw new Error(`it scales floats, not ${x.dtype}`);
                return x;
            },
            dispatch: ({ outputs, attributes }) => ({
                threads: outputs[0].shape[0],
                uniform: Float32Array.of(attributes.factor),
            }),
            flops: ({ inputs }) => inputs[0].shape[0],
        });
        """,
        wgsl=SCALE,
    )
    return tab


def test_a_kernel_runs_eagerly_and_in_a_model_and_shows_in_profiles(tab, site):
    result = tab.run(
        """
        const work = () => ks.runKernel("Scale", { x: [1, 2] }, { factor: 0.5 }).add(1);
        const { result, report } = await ks.profile(work);
        const session = await ks.InferenceSession.create(model);
        const { y } = await session.run({ x: new ks.Tensor("float32", [1, 2]) });
        const { name, flops } = report.kernels[0];
        return [await result.array(), name, flops, report.shaders.includes(wgsl), [...y.data]];
        """,
        model=site.add("model.onnx", onnx.parser.parse_model(SCALING_MODEL).SerializeToString()),
        wgsl=SCALE,
    )
    assert result == [[1.5, 2], "Scale", 2, True, [3, 6]]


def test_a_broken_shader_gives_the_browsers_message_and_leaves_the_op_as_it_was(tab, site):
    misspelt, divergent, still = tab.run(
        """
        const inlined = new URL(`data:text/wgsl;base64,${btoa(divergent)}`);
        return [
            await failure(ks.registerKernel({ kernelName: "Scale", wgsl: new URL(misspelt, location) })),
            await failure(ks.registerKernel({ kernelName: "Wait", wgsl: inlined })),
            await ks.runKernel("Scale", { x: [1] }, { factor: 2 }).array(),
        ];
        """,
        misspelt=site.add(
            "scale.wgsl", SCALE.replace("factor * x", "facter * x").replace("\n", "\r\n").encode()
        ),
        divergent=DIVERGENT_BARRIER,
    )
    assert misspelt["kind"] == divergent["kind"] == "shader"
    heading, line, mark = misspelt["message"].splitlines()[:3]
    assert heading == "Scale: the shader does not compile: scale.wgsl:7:43: error: unresolved value 'facter'"
    assert line[mark.index("^") :][: mark.count("^")] == "facter"
    assert re.match(r"Wait: .* Wait.wgsl:5:19: error: .*uniform control flow", divergent["message"])
    assert still == [2]
    # The browser logs its messages too.
    assert all("WGSL" in fault for fault in tab.take_faults())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ks.runKernel('Scale', { x: ks.ones([1], 'int32') })", "^Scale: .*it scales floats, not int32"),
        ("ks.runKernel('Scale', { y: [1] })", r"^Scale: .*inputs \{ x \}, not \{ y \}"),
        ("ks.runKernel('Scale', { x: [1] }, { factor: NaN })", "^Scale: the attribute 'factor'"),
        ("ks.runKernel('Scala', { x: [1] })", "^Scala: no such kernel"),
        ("ks.replaceKernel({ kernelName: 'Softmix', wgsl })", "no built-in op is called .*Softmax"),
        (
            "ks.registerKernel({ kernelName: 'Gone', wgsl: new URL('/gone.wgsl', location) })",
            "gone.wgsl: status 404",
        ),
    ],
)
def test_a_wrong_use_names_its_cause(tab, call, message):
    error = tab.run(f"return failure(() => {call});", wgsl=SCALE)
    assert re.search(message, error["message"]), error["message"]


def test_a_dispatch_rule_that_fails_is_the_error_of_the_result_and_of_its_timing(tab):
    errors = tab.run(
        """
        await ks.registerKernel({ kernelName: "NoGrid", wgsl, dispatch: () => ({ thread: 1 }) });
        const run = () => ks.runKernel("NoGrid", { x: [1] }).neg();
        return [await failure(run().data()), await failure(ks.time(run))];
        """,
        wgsl=SCALE,
    )
    assert all(re.match("NoGrid: .*`dispatch` failed: it must return", error["message"]) for error in errors)


def test_a_shader_may_enable_subgroups(tab):
    result = tab.run(
        """
        await ks.registerKernel({ kernelName: "Greatest", wgsl });
        return ks.runKernel("Greatest", { x: [1, 4, 2, 3] }).array();
        """,
        wgsl=SUBGROUP_MAX,
    )
    assert result == [4] * 4


def test_a_replacement_takes_the_calls_that_it_does_not_decline_and_compare_finds_it_wrong(new_tab, site):
    result = new_tab().run(
        """
        const dispatch = ({ inputs: [{ shape }] }) =>
            shape[0] > 1 ? { threads: shape[0], uniform: Float32Array.of(2) } : { decline: "too short" };
        await ks.replaceKernel({ kernelName: "Sqrt", wgsl, dispatch });
        const session = await ks.InferenceSession.create(model);
        const { findings } = await session.compare({ x: new ks.Tensor("float32", [9, 16]) });
        const found = findings.map(({ op, kind }) => [op, kind]);
        return [await ks.sqrt([9, 16]).array(), await ks.sqrt([9]).array(), found];
        """,
        wgsl=SCALE,
        model=site.add_model("g (float[2] x) => (float[2] y) { a = Abs(x) y = Sqrt(a) }"),
    )
    assert result == [[18, 32], [3], [["Sqrt", "mismatch"]]]
