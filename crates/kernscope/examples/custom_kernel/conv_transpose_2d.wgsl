// Broken on purpose: `tap` returns a vector where it declares a number.

@group(0) @binding(0) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

fn tap(index: u32) -> f32 {
    return x[index] * 0.5;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] = tap(id.x / 2u);
}
