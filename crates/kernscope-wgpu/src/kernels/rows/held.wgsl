// A member's quads of a row, for kernels that go through it more than once. If they are few, HELD is their number
// and they stay in registers. If not, it is zero and later passes read them again, from the cache.

var<private> held: array<vec4f, max(HELD, 1u)>;

fn steps() -> u32 {
    return select((params.length + 4u * TEAM - 1u) / (4u * TEAM), HELD, HELD > 0u);
}

fn column(member: Member, step: u32) -> u32 {
    return 4u * (member.place + step * TEAM);
}

// Only the last step can pass the end of the row.
fn is_inside(step: u32) -> bool {
    return step + 1u < HELD;
}

fn stores(member: Member, step: u32) -> bool {
    return member.stores && (is_inside(step) || column(member, step) < params.length);
}

// The quad with `fill` in the lanes past the end of the row.
fn padded(member: Member, step: u32, quad: vec4f, fill: f32) -> vec4f {
    if is_inside(step) { return quad; }
    return select(vec4(fill), quad, lanes_before(column(member, step), params.length));
}

fn read_first(member: Member, step: u32, fill: f32) -> vec4f {
    let at = column(member, step);
    let quad = load_x(member.row, select(min(at, (params.length - 1u) & ~3u), at, is_inside(step)));
    return padded(member, step, quad, fill);
}

fn hold(step: u32, quad: vec4f) -> vec4f {
    if HELD > 0u { held[step] = quad; }
    return quad;
}

fn read_again(member: Member, step: u32, fill: f32) -> vec4f {
    if HELD > 0u { return held[step]; }
    return read_first(member, step, fill);
}
