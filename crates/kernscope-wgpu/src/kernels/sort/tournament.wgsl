// The second stage of top-k. In each round the first of a row's leaders wins, and the next candidate of its block
// takes its place. Each leader is read and written by one thread only, so the buffer needs no barrier.
//
// Expects: `blocks.wgsl`, the buffer `leaders`, `store_y(row, place, word, value)`, and `params.{blocks, k}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let first_leader = member.row * params.blocks;
    for (var place = 0u; place < params.k; place++) {
        var winner = NOBODY;
        for (var block = member.rank; member.stores && block < params.blocks; block += GROUP_SIZE) {
            winner = earlier(winner, leaders[first_leader + block]);
        }
        winner = group_earlier(member, winner);

        // A group past the last row has no winner.
        let block = min(winner.y / params.block_length, params.blocks - 1u);
        // The first stage has left the position open.
        winner = leader_of(member, member.row, block, winner);
        let is_owner = member.stores && member.rank == block % GROUP_SIZE;
        if is_owner {
            store_y(member.row, place, 0u, winner.y);
            store_y(member.row, place, 1u, 0u);
        }
        if place + 1u == params.k { break; }
        let successor = leader_of(member, member.row, block, winner + vec2(0u, 1u));
        if is_owner { leaders[first_leader + block] = successor; }
    }
}
