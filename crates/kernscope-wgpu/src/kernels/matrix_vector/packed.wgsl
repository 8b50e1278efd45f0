// Loads quantised weights for `matrix_vector.wgsl`. A step is one word of each column, which lies within one block.
//
// Expects: `matmul/quantised.wgsl`, `load_weights(column, byte)`, `load_scales(column, block)` and `params.n`.

struct Step {
    words: vec4u,
    scales: vec4f,
    zeros: vec4f,
}

fn load_step(batch: u32, k: u32, column: u32) -> Step {
    let columns = min(column + vec4(0u, 1u, 2u, 3u), vec4(params.n - 1u));
    return Step(
        vec4({% for component in range(4) %}join_8(load_weights(columns[{{component}}], k / PER_BYTE)), {% endfor %}),
        vec4({% for component in range(4) %}load_scales(columns[{{component}}], k / BLOCK), {% endfor %}),
        vec4({% for component in range(4) %}zero_point(columns[{{component}}], k / BLOCK), {% endfor %}),
    );
}

// Four rows of the weights. Each is a column of the WGSL matrix.
fn four_rows(step: Step, first: u32) -> mat4x4f {
    return mat4x4f({% for component in range(4) %}one_row(step, first + {{component}}u), {% endfor %});
}

fn one_row(step: Step, at: u32) -> vec4f {
    let levels = (step.words >> vec4(at * BITS)) & vec4((1u << BITS) - 1u);
    return (vec4f(levels) - step.zeros) * step.scales;
}
