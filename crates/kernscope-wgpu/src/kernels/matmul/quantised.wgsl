// Loads and unpacks quantised weights. Each has BITS bits, and each BLOCK of them in a column shares a scale and a zero
// point.
//
// Expects: BITS, BLOCK, WORDS, ZERO_POINTS, the type Scale, `load_scales(column, block)`, and `load_weights` by column
// and byte, or by column and word if WORDS is 4. Plain zero points need `load_zero_points(column, block)`. Packed ones
// need `load_zero_points(byte)` and `params.zero_point_bytes`, the bytes of one column.

const PER_BYTE = 8u / BITS;
const PER_WORD = 32u / BITS;
const MAX_LEVEL = (1u << BITS) - 1u;

// The weights of one load, with their block's scale and zero point. All are as they were loaded, so that a thread need
// not wait for them until it unpacks them.
struct PackedWeights {
    words: array<u32, WORDS>,
    scale: Scale,
    {% if ZERO_POINTS == "packed" -%}
    zero_points: u32,
    zero_point_shift: u32,
    {% elif ZERO_POINTS == "plain" -%}
    zero_point: Scale,
    {% endif %}
}

// The words that hold a column's weight `k`, and that weight's block.
fn load_packed(column: u32, k: u32) -> PackedWeights {
    let block = k / BLOCK;
    var packed: PackedWeights;
    {% if WORDS == 4 -%}
    let words = load_weights(column, k / PER_WORD);
    packed.words = array(words.x, words.y, words.z, words.w);
    {% else -%}
    packed.words[0] = join_8(load_weights(column, k / PER_WORD * 4u));
    {% endif -%}
    packed.scale = load_scales(column, block);
    {% if ZERO_POINTS == "packed" -%}
    let byte = column * params.zero_point_bytes + block / PER_BYTE;
    packed.zero_points = join_8(load_zero_points(byte & ~3u));
    packed.zero_point_shift = byte % 4u * 8u + block % PER_BYTE * BITS;
    {% elif ZERO_POINTS == "plain" -%}
    packed.zero_point = load_zero_points(column, block);
    {% endif %}
    return packed;
}

fn zero_point(packed: PackedWeights) -> f32 {
    {% if ZERO_POINTS == "packed" -%}
    return f32((packed.zero_points >> packed.zero_point_shift) & MAX_LEVEL);
    {% elif ZERO_POINTS == "plain" -%}
    return f32(packed.zero_point);
    {% else -%}
    return f32(1u << (BITS - 1u));
    {% endif %}
}

// Four levels less their zero point, from the one at `first`. A level is masked where it lies, and then divided by the
// value of its lowest bit. That is exact, and it joins the subtraction in one instruction, where a shift would be one more.
fn unpack_levels(packed: PackedWeights, first: u32) -> vec4f {
    let shifts = (first % PER_WORD + vec4(0u, 1u, 2u, 3u)) * BITS;
    let masked = vec4(packed.words[first / PER_WORD]) & (vec4(MAX_LEVEL) << shifts);
    let inverse_units = bitcast<vec4f>((127u - shifts) << vec4(23u));
    return fma(vec4f(masked), inverse_units, vec4(-zero_point(packed)));
}

// Four weights, from the one at `first`.
fn unpack_vec4(packed: PackedWeights, first: u32) -> vec4f {
    return unpack_levels(packed, first) * f32(packed.scale);
}
