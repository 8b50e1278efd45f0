// Weights that are floats, stored either way round. A step is four terms.

fn load_step(batch: u32, term: u32, column: u32) -> mat4x4f {
    if BY_COLUMN {
        return transpose(mat4x4f({% for lane in range(4) %}load_b(batch, min(column + {{lane}}u, params.n - 1u), term), {% endfor %}));
    }
    return mat4x4f({% for lane in range(4) %}load_b(batch, min(term + {{lane}}u, params.k - 1u), column), {% endfor %});
}

fn four_terms(weights: mat4x4f, first: u32) -> mat4x4f {
    return weights;
}
