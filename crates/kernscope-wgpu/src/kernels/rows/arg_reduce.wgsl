// ArgMax and ArgMin: the position of the first extreme element of each part of each row, stored as the two words of
// an `i64`. With AMONG_WINNERS, the candidates are the positions that an earlier stage found for the parts.
//
// Expects: `thread_groups.wgsl`, `load_x(row, column)`, the buffer `y`, the type Element, the tests `beats` and
// `differs`, `params.{whole_rows, length, part_length}`, and with AMONG_WINNERS the buffer `winners`.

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

fn candidate(row: u32, index: u32) -> Partial {
    {% if AMONG_WINNERS -%}
    let at = winners[index * params.whole_rows + row].x;
    {% else -%}
    let at = index;
    {% endif -%}
    return Partial(load_x(row, at), at);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    // The groups go through the first part of every row, then the second, and so on.
    let row = member.row % params.whole_rows;
    let start = member.row / params.whole_rows * params.part_length;
    let end = min(start + params.part_length, params.length);
    var found = candidate(row, start);
    for (var index = start + member.rank; index < end; index += GROUP_SIZE) {
        found = best(found, candidate(row, index));
    }
    found = group_best(member, found);
    if member.stores && member.rank == 0u {
        y[member.row] = vec2(found.at, 0u);
    }
}
