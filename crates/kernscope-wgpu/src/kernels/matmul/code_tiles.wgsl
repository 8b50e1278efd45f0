// How `cooperative.wgsl` stages words of four 8-bit codes: as `f16`, which holds them exactly. A place counts K in
// words, and a shared tile counts it in codes.
//
// Expects: the shared tiles of `cooperative.wgsl`, B_BY_COLUMN, and UNSIGNED_CODES if those of the left operand count
// from 128.

// Flipping their top bits makes signed bytes count from 128 too.
const SIGNS = 0x80808080u;

// The bytes 0 and 2 of a word, which count from 128. Under this exponent a byte is the `f16` of 1024 more than it, which
// spares a conversion that is many times slower.
fn even_bytes(word: u32) -> vec2<f16> {
    return bitcast<vec2<f16>>((word & 0x00ff00ffu) | 0x64006400u) - 1152.0h;
}

fn unpack_word(word: u32) -> vec4<f16> {
    return vec4(even_bytes(word), even_bytes(word >> 8u)).xzyw;
}

{% for side in ["a", "b"] if side == "a" or B_BY_COLUMN -%}
fn put_{{side}}(place: vec2u, vector: vec4i) {
    let words = bitcast<vec4u>(vector) ^ vec4({{"select(SIGNS, 0u, UNSIGNED_CODES)" if side == "a" else "SIGNS"}});
    {% for word in range(4) -%}
    write_shared_{{side}}(place.x * ROW_STRIDE_{{side | upper}} + place.y + {{word}}u, unpack_word(words[{{word}}]));
    {% endfor %}
}
{% endfor %}

// These read back what was staged, so that words past the end of K can be cleared.
fn get_a(place: vec2u) -> vec4i {
    let at = place.x * ROW_STRIDE_A + place.y;
    let words = vec4({% for word in range(4) %}pack4xI8(vec4i(read_shared_a(at + {{word}}u))), {% endfor %});
    return bitcast<vec4i>(words ^ vec4(select(0u, SIGNS, UNSIGNED_CODES)));
}

{% if B_BY_COLUMN -%}
fn get_b(place: vec2u) -> vec4i {
    let at = place.x * ROW_STRIDE_B + place.y;
    return bitcast<vec4i>(vec4({% for word in range(4) %}pack4xI8(vec4i(read_shared_b(at + {{word}}u))), {% endfor %}));
}
{% else -%}
// The words of four columns fill four rows of the shared tile.
fn put_b(place: vec2u, vector: vec4i) {
    let words = bitcast<vec4u>(vector) ^ vec4(SIGNS);
    // Each of these has two bytes of one column, and then the same two of the next.
    let low = (words.xz & vec2(0xffffu)) | (words.yw << vec2(16u));
    let high = (words.xz >> vec2(16u)) | (words.yw & vec2(0xffff0000u));
    {% for pairs in ["low", "low >> vec2(8u)", "high", "high >> vec2(8u)"] -%}
    let row{{loop.index0}} = {{pairs}};
    write_shared_b(
        (4u * place.x + {{loop.index0}}u) * ROW_STRIDE_B + place.y / 4u,
        vec4(even_bytes(row{{loop.index0}}.x), even_bytes(row{{loop.index0}}.y)),
    );
    {% endfor %}
}

fn get_b(place: vec2u) -> vec4i {
    var words = vec4i();
    for (var row = 0u; row < 4u; row++) {
        let weights = vec4i(read_shared_b((4u * place.x + row) * ROW_STRIDE_B + place.y / 4u));
        words |= (weights & vec4(0xff)) << vec4(8u * row);
    }
    return words;
}
{% endif %}
