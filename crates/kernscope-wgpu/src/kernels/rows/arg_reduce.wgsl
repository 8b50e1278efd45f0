// ArgMax and ArgMin: the position of the first extreme element of each row, stored as the two words of an `i64`.
//
// Expects: `thread_groups.wgsl`, `load_x(row, column)`, the buffer `y`, the type Element, the tests `beats` and
// `differs`, and `params.length`.

struct Partial {
    value: Element,
    at: u32,
}

fn best(a: Partial, b: Partial) -> Partial {
    // Only NaN differs from itself, and it beats every number.
    let a_wins = beats(a.value, b.value) + differs(a.value, a.value);
    let b_wins = beats(b.value, a.value) + differs(b.value, b.value);
    if a_wins > b_wins || (a_wins == b_wins && a.at < b.at) { return a; }
    return b;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    var found = Partial(load_x(member.row, 0u), 0u);
    for (var at = member.rank; at < params.length; at += GROUP_SIZE) {
        found = best(found, Partial(load_x(member.row, at), at));
    }
    found = group_best(member, found);
    if member.stores && member.rank == 0u {
        y[member.row] = vec2(found.at, 0u);
    }
}
