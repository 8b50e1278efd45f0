// `load_b` for a matmul with quantised weights. The dequantised matrix is never stored.
//
// Expects: `quantised.wgsl`, `load_weights(column, byte)`, `load_scales(column, block)`, BLOCK, the type Element and
// `params.n`.

fn load_b(batch: u32, k: u32, column: u32) -> vec4<Element> {
    return vec4({% for component in range(4) %}weight_at(k, min(column + {{component}}u, params.n - 1u)), {% endfor %});
}

fn weight_at(k: u32, column: u32) -> Element {
    let level = unpack(load_weights(column, k / PER_BYTE), k);
    return Element((level - zero_point(column, k / BLOCK)) * load_scales(column, k / BLOCK));
}
