// The first stage of top-k, and its one pass over all the elements: finds the key that leads each block of each row.
//
// Working out each element's key would take longer than loading it. But whatever its type, the leader is the least or
// the greatest by some order of integers. So a thread keeps three such extremes, and takes the keys of those alone.
//
// Expects: `blocks.wgsl`, the buffer `leaders`, RAGGED if 4 does not divide the length, and `params.blocks`.

// The bits of three elements, for each component of a vec4.
struct Extremes {
    // The leader of signed integers. Descending, also that of floats of which some are positive.
    signed: vec4i,
    // Ascending, the leader of unsigned integers and of positive floats. Descending, that of negative floats.
    least: vec4u,
    // Descending, the leader of unsigned integers, or a NaN that has its sign set. Ascending, that of floats of which
    // some are negative. It is kept with `nan_offset` added.
    greatest: vec4u,
}

// Where NaN comes last, adding this wraps the negative NaNs around, and so leaves -inf the greatest.
fn nan_offset() -> u32 {
    return select(~(SIGN.x | params.infinity_bits), 0u, DESCENDING);
}

fn extremes_of(bits: vec4u) -> Extremes {
    return Extremes(bitcast<vec4i>(bits), bits, bits + nan_offset());
}

fn merge(a: Extremes, b: Extremes) -> Extremes {
    let signed = select(min(a.signed, b.signed), max(a.signed, b.signed), DESCENDING);
    return Extremes(signed, min(a.least, b.least), max(a.greatest, b.greatest));
}

fn least_key(bits: vec4u) -> u32 {
    return min(min(short_key_of(bits.x), short_key_of(bits.y)), min(short_key_of(bits.z), short_key_of(bits.w)));
}

// The key of the block's first candidate, with the start of the block in place of its position. That orders it rightly
// among the other blocks' candidates. The whole thread group must call this.
fn leading_key(member: GroupMember, row: u32, block: u32) -> Partial {
    let start = block * params.block_length;
    let end = min(start + params.block_length, params.length);
    let own_start = start + 4u * member.rank;
    // Any element replaces these.
    var extremes = Extremes(vec4(bitcast<i32>(select(~SIGN.x, SIGN.x, DESCENDING))), vec4(~0u), vec4(0u));
    for (var first = own_start; first < end; first += 4u * GROUP_SIZE * UNROLL) {
        let bits = load_bits(row, first, end);
        {% for step in range(UNROLL) -%}
        let exists{{step}} = components_before(first + {{4 * step}}u * GROUP_SIZE, end) | vec4(!RAGGED);
        extremes = merge(extremes, extremes_of(select(bits[{{step}}].xxxx, bits[{{step}}], exists{{step}})));
        {% endfor %}
    }
    let unsigned_key = min(least_key(extremes.least), least_key(extremes.greatest - nan_offset()));
    let key = min(unsigned_key, least_key(bitcast<vec4u>(extremes.signed)));
    return group_earlier(member, vec2(select(NOBODY.x, key, own_start < end), start));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let rows = params.rows / params.blocks;
    let row = member.row % rows;
    let block = member.row / rows;
    let leader = leading_key(member, row, block);
    if member.stores && member.rank == 0u {
        leaders[row * params.blocks + block] = leader;
    }
}
