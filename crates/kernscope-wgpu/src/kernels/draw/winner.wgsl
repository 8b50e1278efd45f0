// The last stage of a draw: stores the position of the best of each row's winners.
//
// Expects: `thread_groups.wgsl`, `partial.wgsl`, the buffer `winners`, `store_y(row, value)` and `params.parts`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    var best = NO_CONTESTANT;
    if thread < params.parts { best = winners[member.row * params.parts + thread]; }
    best = group_better(member, best);
    if member.stores && thread == 0u { store_y(member.row, i32(best.y)); }
}
