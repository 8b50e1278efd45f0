// `load_b` for quantised weights whose blocks are not whole words, so that each weight needs a scale of its own.
//
// Expects: `quantised.wgsl`, the type Element and `params.n`.

fn load_b(batch: u32, k: u32, column: u32) -> vec4<Element> {
    return vec4({% for component in range(4) %}weight_at(k, min(column + {{component}}u, params.n - 1u)), {% endfor %});
}

fn weight_at(k: u32, column: u32) -> Element {
    // Indexed blocks are counted from the weight that was asked for, so that must be the first of its word.
    let packed = load_packed(column, k{% if INDEXED %} - k % PER_WORD{% endif %});
    return Element(unpack_vec4(packed, k % PER_WORD / 4u * 4u)[k % 4u]);
}
