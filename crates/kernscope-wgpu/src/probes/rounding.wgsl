// Converts each value to `f16` in the three ways in which kernels rely on the driver to do it.
//
// Expects: the buffers `x` and `y`, and `params.threads`.

enable f16;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    if thread < params.threads {
        let value = x[thread];
        y[thread] = Conversions(to_f16_vec4(vec4(-value, value, 0.0, 0.0)).x, from_f16(to_f16(value)), vec2(f16(value)));
    }
}

struct Conversions {
    packed: u32,
    rounded: f32,
    converted: vec2<f16>,
}
