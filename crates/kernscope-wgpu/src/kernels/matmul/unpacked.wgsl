// `load_b` for quantised weights whose blocks are not whole words, so that each weight needs a scale of its own.
//
// Expects: `quantised.wgsl`, the type Element and `params.n`.

fn load_b(batch: u32, k: u32, column: u32) -> vec4<Element> {
    return vec4({% for component in range(4) %}weight_at(k, min(column + {{component}}u, params.n - 1u)), {% endfor %});
}

fn weight_at(k: u32, column: u32) -> Element {
    return Element(unpack_vec4(load_packed(column, k), k % PER_WORD / 4u * 4u)[k % 4u]);
}
