// Loads quantised weights for `matrix_vector.wgsl`. A step is WORDS words of each column, all within one block.
//
// Expects: `matmul/quantised.wgsl` and `params.n`.

alias Step = array<PackedWeights, 4>;

fn load_step(batch: u32, k: u32, column: u32) -> Step {
    return Step({% for component in range(4) %}load_packed(min(column + {{component}}u, params.n - 1u), k), {% endfor %});
}

// Four rows of the weights, not yet scaled. Each is a column of the WGSL matrix.
fn four_rows(step: Step, first: u32) -> mat4x4f {
    return transpose(mat4x4f({% for component in range(4) %}unpack_levels(step[{{component}}], first), {% endfor %}));
}

// All weights of a column in a step have one scale, so it multiplies their sum and not each of them.
fn column_scales(step: Step) -> vec4f {
    return vec4({% for component in range(4) %}step[{{component}}].scale, {% endfor %});
}
