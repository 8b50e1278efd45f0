// Loads and multiplies words of four 8-bit codes for `matrix_vector.wgsl`. A step is four words of k.
//
// Expects: `matmul/packed_dots.wgsl`, `load_a`, `load_b`, RAGGED_K and `params.k`.

alias Step = array<vec4i, 4>;

fn load_step(batch: u32, k: u32, column: u32) -> Step {
    return Step({% for component in range(4) %}load_b(batch, min(k + {{component}}u, params.k - 1u), column), {% endfor %});
}

fn four_rows(step: Step, first: u32) -> Step {
    return step;
}

fn column_scales(step: Step) -> vec4i {
    return vec4(1);
}

// Adds the products of four words of a row, from `k` on, to the sums of four columns.
fn add_products(sums: vec4i, batch: u32, row: u32, k: u32, weights: Step) -> vec4i {
    let exists = components_before(k, params.k) | vec4(!RAGGED_K);
    let a = load_a(batch, row, k);
    var added = sums;
    {% for component in range(4) -%}
    added += select(vec4i(), packed_dots(a[{{component}}], weights[{{component}}]), exists[{{component}}]);
    {% endfor -%}
    return added;
}
