// The right operand of a product with packed weights. It is never stored.

fn load_b(batch: u32, term: u32, column: u32) -> vec4<Element> {
    return vec4({% for lane in range(4) %}weight_at(term, min(column + {{lane}}u, params.n - 1u)), {% endfor %});
}

fn weight_at(term: u32, column: u32) -> Element {
    let level = unpack(load_weights(column, term / PER_BYTE), term);
    return Element((level - zero_point(column, term / BLOCK)) * load_scales(column, term / BLOCK));
}
