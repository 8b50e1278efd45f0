// How `tiled.wgsl` and `matrix_vector/words.wgsl` multiply words of four 8-bit codes.
//
// Expects: UNSIGNED_CODES, if those of the left operand count from 128.

fn packed_dots(codes: i32, weights: vec4i) -> vec4i {
    let signed_codes = bitcast<u32>(codes) ^ select(0u, 0x80808080u, UNSIGNED_CODES);
    let words = bitcast<vec4u>(weights);
    return vec4({% for component in range(4) %}dot4I8Packed(signed_codes, words[{{component}}]), {% endfor %});
}
