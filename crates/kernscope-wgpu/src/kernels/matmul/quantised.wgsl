// Loads and unpacks quantised weights. Each has STORED_BITS bits in memory and BITS once it is loaded, and each BLOCK of
// them in a column shares a scale and a zero point.
//
// Expects: BITS, STORED_BITS, BLOCK, WORDS, ZERO_POINTS, the type Scale, `load_scales(column, block)`, and `load_weights`
// by column and byte, or by column and word if WORDS is 4. Plain zero points need `load_zero_points(column, block)`.
// Packed ones need `load_zero_points(byte)` and `params.zero_point_bytes`, the bytes of one column. With CODEBOOK it needs
// `load_codebook(code)`, and with INDEXED `load_block_indices(k)` and `params.{last_block, last_row}`. With
// SHARED_SCALES it needs `load_scales(index)`, BLOCKS_PER_SCALE and `params.blocks`, the blocks of one column.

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
    {% endif %}{% if INDEXED -%}
    column: u32,
    k: u32,
    {% endif %}
}

// The words that hold a column's weight `k`, and that weight's block.
fn load_packed(column: u32, k: u32) -> PackedWeights {
    {% if INDEXED -%}
    // Each weight has a block of its own, so `unpack_levels` scales it.
    var packed: PackedWeights;
    packed.scale = Scale(1.0);
    packed.column = column;
    packed.k = k;
    {% else -%}
    var packed = load_block(column, k / BLOCK);
    {% endif -%}
    {% if WORDS == 4 -%}
    let words = load_weights(column, k / PER_WORD);
    packed.words = array(words.x, words.y, words.z, words.w);
    {% elif STORED_BITS == 3 -%}
    let first = k / PER_WORD * 3u;
    let codes = load_weights(column, first) | (load_weights(column, first + 1u) << 8u) | (load_weights(column, first + 2u) << 16u);
    // Each step moves the upper half of every group of codes up, until each code has four bits.
    let fours = (codes & 0xfffu) | ((codes & 0xfff000u) << 4u);
    let pairs = (fours & 0x003f003fu) | ((fours & 0x0fc00fc0u) << 2u);
    packed.words[0] = (pairs & 0x07070707u) | ((pairs & 0x38383838u) << 1u);
    {% else -%}
    packed.words[0] = join_8(load_weights(column, k / PER_WORD * 4u));
    {% endif -%}
    return packed;
}

// A block's scale and zero point, without any weights.
fn load_block(column: u32, block: u32) -> PackedWeights {
    var packed: PackedWeights;
    {% if SHARED_SCALES -%}
    packed.scale = load_scales((column * params.blocks + block) / BLOCKS_PER_SCALE);
    {% else -%}
    packed.scale = load_scales(column, block);
    {% endif -%}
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
    return f32(1u << (STORED_BITS - 1u));
    {% endif %}
}

{% if CODEBOOK -%}
// Four entries of the codebook, from the code at `first`. The first code of a byte has its high bits.
fn unpack_levels(packed: PackedWeights, first: u32) -> vec4f {
    let shifts = (first % PER_WORD + vec4(1u, 0u, 3u, 2u)) * BITS;
    let codes = (vec4(packed.words[first / PER_WORD]) >> shifts) & vec4(MAX_LEVEL);
    return vec4({% for component in range(4) %}load_codebook(codes[{{component}}]), {% endfor %});
}
{% elif INDEXED -%}
// Four weights, from the one at `first`, each by the block that its row names.
fn unpack_levels(packed: PackedWeights, first: u32) -> vec4f {
    let shifts = (first % PER_WORD + vec4(0u, 1u, 2u, 3u)) * BITS;
    var weights = vec4f((vec4(packed.words[first / PER_WORD]) >> shifts) & vec4(MAX_LEVEL));
    let indices = load_block_indices(min(packed.k + first, params.last_row) & ~3u);
    {% for component in range(4) -%}
    let block{{component}} = load_block(packed.column, min(u32(max(indices[{{component}}], 0)), params.last_block));
    weights[{{component}}] = (weights[{{component}}] - zero_point(block{{component}})) * f32(block{{component}}.scale);
    {% endfor -%}
    return weights;
}
{% else -%}
// Four levels less their zero point, from the one at `first`. A level is masked where it lies, and then divided by the
// value of its lowest bit. That is exact, and it joins the subtraction in one instruction, where a shift would be one more.
fn unpack_levels(packed: PackedWeights, first: u32) -> vec4f {
    let shifts = (first % PER_WORD + vec4(0u, 1u, 2u, 3u)) * BITS;
    let masked = vec4(packed.words[first / PER_WORD]) & (vec4(MAX_LEVEL) << shifts);
    let inverse_units = bitcast<vec4f>((127u - shifts) << vec4(23u));
    return fma(vec4f(masked), inverse_units, vec4(-zero_point(packed)));
}
{% endif %}

// Four weights, from the one at `first`.
fn unpack_vec4(packed: PackedWeights, first: u32) -> vec4f {
    return unpack_levels(packed, first) * f32(packed.scale);
}
