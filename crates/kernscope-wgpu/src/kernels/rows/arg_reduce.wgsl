// The position of the first extreme element of each row, stored as the two words of an `i64`.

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
    let member = join_team(workgroup, thread);
    var found = Partial(load_x(member.row, 0u), 0u);
    for (var at = member.place; at < params.length; at += TEAM) {
        found = best(found, Partial(load_x(member.row, at), at));
    }
    found = team_best(member, found);
    if member.stores && member.place == 0u {
        y[member.row] = vec2(found.at, 0u);
    }
}
