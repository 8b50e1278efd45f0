// The first stage of top-k, and its one pass over all the elements: finds the key that leads each block of each row.
//
// Expects: `blocks.wgsl`, the buffer `leaders`, and `params.blocks`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let rows = params.rows / params.blocks;
    let row = member.row % rows;
    let block = member.row / rows;
    let leader = least_key_of(member, row, block);
    if member.stores && member.rank == 0u {
        leaders[row * params.blocks + block] = leader;
    }
}
