import numpy as np
import pytest

import kernscope
from models import parse

SHADER = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> factor: f32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] = x[id.x] * factor; }
}"""
MODEL = parse("g (float[4] x) => (float[4] y) { y = com.example.Scale<factor = 3.0>(x) }")
X = np.arange(4, dtype=np.float32)


def launch(call):
    return kernscope.Dispatch(threads=call.outputs[0].shape, uniform=np.float32(call.attributes["factor"]))


def scale():
    return kernscope.CustomOp(
        "Scale", reference=lambda x, factor: x * np.float32(factor), flops=lambda x, factor: x.shape[0]
    )


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_a_kernel_serves_calls_and_models(name):
    device = kernscope.Device(name, strict=True)
    op = scale()
    device.register(kernscope.WgslKernel(op, SHADER, dispatch=launch))
    with device.profile() as profile:
        y = op(device.tensor(X), factor=2.0)
    assert y.numpy().tolist() == [0, 2, 4, 6]
    assert (profile.kernels[0].flops, profile.kernels[0].bytes) == (4, 32)
    assert kernscope.Model(MODEL, device=device).run({"x": X})["y"].tolist() == [0, 3, 6, 9]


def test_compare_holds_a_kernel_to_its_reference():
    device = kernscope.Device("gpu")
    device.register(kernscope.WgslKernel(scale(), SHADER, dispatch=launch))
    assert kernscope.compare(MODEL, {"x": X}, device=device).passed
    device.register(kernscope.WgslKernel(scale(), SHADER.replace("* factor", "+ factor"), dispatch=launch))
    assert [finding.op for finding in kernscope.compare(MODEL, {"x": X}, device=device).findings] == ["Scale"]


def test_a_kernel_can_replace_a_built_in_one_or_decline(tmp_path):
    file = tmp_path / "fake_exp.wgsl"
    file.write_text(SHADER)

    def only_for_vectors(call):
        if len(call.inputs[0].shape) > 1:
            return kernscope.Dispatch(decline="it is no vector")
        return kernscope.Dispatch(workgroups=1, uniform=np.float32(10))

    device = kernscope.Device("gpu")
    device.register(kernscope.WgslKernel("Exp", file, dispatch=only_for_vectors))
    assert device.tensor([2.0]).exp().item() == 20
    assert device.tensor([[0.0]]).exp().item() == 1


def test_an_op_with_only_a_reference_may_have_several_outputs(device):
    halves = kernscope.CustomOp(
        "Halves",
        shape=lambda x: [kernscope.TensorType(x.dtype, (x.shape[0] // 2,))] * 2,
        reference=lambda x: np.split(x, 2),
    )
    assert [half.numpy().tolist() for half in halves(device.tensor(X))] == [[0, 1], [2, 3]]


def test_a_broken_shader_is_an_error_with_its_line(device):
    with pytest.raises(kernscope.ShaderError, match=r"Scale.wgsl:8"):
        device.register(kernscope.WgslKernel(scale(), SHADER.replace("* factor", "* missing")))


def test_what_a_reference_raises_is_the_cause_of_the_error(device):
    broken = kernscope.CustomOp("Broken", reference=lambda x: x[10])
    with pytest.raises(kernscope.InvalidError, match="Broken: its reference raised IndexError") as raised:
        broken(device.tensor(X)).numpy()
    assert isinstance(raised.value.__cause__, IndexError)

    widening = kernscope.CustomOp("Widening", reference=lambda x: x.astype(np.float64))
    with pytest.raises(kernscope.InvalidError, match=r"returned f64\[4\], but its shape rule says f32\[4\]"):
        widening(device.tensor(X)).numpy()
