// Combines the elements of each row. A long row is cut into parts, each with a team and a result of its own.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_team(workgroup, thread);
    let row = member.row % params.whole_rows;
    let part = member.row / params.whole_rows;
    let end = min((part + 1u) * params.part_length, params.length);

    var total = neutral();
    for (var at = part * params.part_length + 4u * member.place; at < end; at += 4u * TEAM) {
        let quad = select(vec4(neutral()), load_x(row, at), lanes_before(at, end));
        total = combine(total, combine(combine(quad.x, quad.y), combine(quad.z, quad.w)));
    }
    total = team_combine(member, total);
    if member.stores && member.place == 0u {
        store_y(row, part, conclude(total));
    }
}
