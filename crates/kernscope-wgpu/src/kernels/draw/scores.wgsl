// Loads a draw's scores, and weighs them. Infinities and NaN are told by their bits, and stand as LOWEST in arithmetic.
//
// Expects: `partial.wgsl`, `order.wgsl`, `load_x(row, column)` as bits, BITS, `load_scaling(index)`, and
// `params.{parts, length}`.

// The key of -inf, and of what lies past the end of the row.
const HIDDEN = 0u;
// The key of +inf and NaN.
const BAD = ~0u;

struct Scores {
    // As unsigned numbers, they have the order of the scores.
    keys: vec4u,
    values: vec4f,
}

fn key_of_score(bits: u32) -> u32 {
    let top_bits = bits << (32u - BITS);
    let key = select(key_of(vec2(top_bits, 0u)).x, BAD, top_bits == params.infinity_bits);
    return select(key, HIDDEN, top_bits == (SIGN.x | params.infinity_bits));
}

fn value_of_score(bits: u32) -> f32 {
    return select(bitcast<f32>(bits), unpack2x16float(bits).x, BITS == 16u);
}

fn load_scores(row: u32, first: u32) -> Scores {
    let bits = load_x(row, first);
    let all_keys = vec4({% for at in range(4) %}key_of_score(bits[{{at}}]), {% endfor %});
    let keys = select(vec4(HIDDEN), all_keys, components_before(first, params.length));
    let values = vec4({% for at in range(4) %}value_of_score(bits[{{at}}]), {% endfor %});
    return Scores(keys, select(values, vec4(LOWEST), (keys == vec4(HIDDEN)) | (keys == vec4(BAD))));
}

// A thread loads the vec4 at `first_position`, and every `position_step` from there.
fn first_position(member: GroupMember) -> u32 {
    return 4u * (member.row % params.parts * THREADS + member.rank);
}

fn position_step() -> u32 {
    return 4u * THREADS * params.parts;
}

fn log_weights(values: vec4f, greatest: f32) -> vec4f {
    return (values - greatest) / load_scaling(0u);
}

fn merge(a: Partial, b: Partial) -> Partial {
    let greatest = max(a.x, b.x);
    let rescaled = exp(log_weights(vec4(a.x, b.x, greatest, greatest), greatest));
    return select(vec2(greatest, a.y * rescaled.x + b.y * rescaled.y), BAD_TOTAL, min(a.y, b.y) < 0.0);
}

// The total of the whole row. The whole workgroup must call this.
fn total_of(member: GroupMember, row: u32) -> Partial {
    var own = EMPTY_TOTAL;
    if member.rank < params.parts { own = totals[row * params.parts + member.rank]; }
    return group_merge(member, own);
}
