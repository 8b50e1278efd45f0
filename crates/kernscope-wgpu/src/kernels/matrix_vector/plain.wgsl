// Loads float weights for `matrix_vector.wgsl`, stored either way round. A step is four values of k.
//
// Expects: `load_b`, BY_COLUMN and `params.{k, n}`.

alias Step = mat4x4f;

fn load_step(batch: u32, k: u32, column: u32) -> Step {
    if BY_COLUMN {
        return transpose(mat4x4f({% for component in range(4) %}load_b(batch, min(column + {{component}}u, params.n - 1u), k), {% endfor %}));
    }
    return mat4x4f({% for component in range(4) %}load_b(batch, min(k + {{component}}u, params.k - 1u), column), {% endfor %});
}

// Four rows of the weights. Each is a column of the WGSL matrix.
fn four_rows(step: Step, first: u32) -> mat4x4f {
    return step;
}

fn column_scales(step: Step) -> vec4f {
    return vec4(1.0);
}
