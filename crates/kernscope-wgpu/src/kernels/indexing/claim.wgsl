// The first stage of a scatter that overwrites. For each entry it leaves the position of the last index that names it,
// counting from one.
//
// Expects: `indices.wgsl`, the zeroed buffer `claims`, and `params.threads`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let position = thread_number(workgroup, thread);
    if position < params.threads {
        atomicMax(&claims[entry_of(position, true)], position + 1u);
    }
}
