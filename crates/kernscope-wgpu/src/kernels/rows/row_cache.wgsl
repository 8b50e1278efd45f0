// Reads one thread's vec4s of a row, for kernels that go through the row more than once. If they are few, CACHED_VEC4S
// is their number and they stay in registers. If not, it is zero and later passes load them again.
//
// Expects: `thread_groups.wgsl`, `load_x(row, column)`, CACHED_VEC4S and `params.length`.

var<private> cached: array<vec4f, max(CACHED_VEC4S, 1u)>;

fn steps() -> u32 {
    return select((params.length + 4u * GROUP_SIZE - 1u) / (4u * GROUP_SIZE), CACHED_VEC4S, CACHED_VEC4S > 0u);
}

fn column(member: GroupMember, step: u32) -> u32 {
    return 4u * (member.rank + step * GROUP_SIZE);
}

// Whether a step is known to lie within the row. Only the last one can pass its end.
fn is_inside(step: u32) -> bool {
    return step + 1u < CACHED_VEC4S;
}

fn stores(member: GroupMember, step: u32) -> bool {
    return member.stores && (is_inside(step) || column(member, step) < params.length);
}

// The vec4 with `fill` in the components past the end of the row.
fn padded(member: GroupMember, step: u32, vector: vec4f, fill: f32) -> vec4f {
    if is_inside(step) { return vector; }
    return select(vec4(fill), vector, components_before(column(member, step), params.length));
}

// A step past the end of the row repeats the last vec4.
fn column_within(member: GroupMember, step: u32) -> u32 {
    let at = column(member, step);
    return select(min(at, (params.length - 1u) & ~3u), at, is_inside(step));
}

fn read_first(member: GroupMember, step: u32, fill: f32) -> vec4f {
    return padded(member, step, load_x(member.row, column_within(member, step)), fill);
}

// Keeps the vec4 for `read_again`, if there is room, and returns it.
fn cache(step: u32, vector: vec4f) -> vec4f {
    if CACHED_VEC4S > 0u { cached[step] = vector; }
    return vector;
}

fn read_again(member: GroupMember, step: u32, fill: f32) -> vec4f {
    if CACHED_VEC4S > 0u { return cached[step]; }
    return read_first(member, step, fill);
}
