// The first stage of a scatter with a reduction. It makes a sort record for each index, whose key is the entry that the
// index names.
//
// Expects: `indices.wgsl`, the buffer `records`, and `params.threads`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let position = thread_number(workgroup, thread);
    if position < params.threads {
        records[position] = vec4(entry_of(position, true), 0u, position, 0u);
    }
}
