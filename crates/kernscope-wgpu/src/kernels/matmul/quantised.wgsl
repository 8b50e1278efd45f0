// Unpacks quantised weights. Each has BITS bits, and each BLOCK of them in a column shares a scale and a zero point.
//
// Expects: BITS, ZERO_POINTS, and `load_zero_points` unless that is "none".

const PER_BYTE = 8u / BITS;

fn unpack(byte: u32, at: u32) -> f32 {
    return f32(extractBits(byte, at % PER_BYTE * BITS, BITS));
}

fn zero_point(column: u32, block: u32) -> f32 {
    {% if ZERO_POINTS == "packed" %}
    return unpack(load_zero_points(column, block / PER_BYTE), block);
    {% elif ZERO_POINTS == "plain" %}
    return load_zero_points(column, block);
    {% else %}
    return f32(1u << (BITS - 1u));
    {% endif %}
}
