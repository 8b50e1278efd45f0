// Copies each entry from the update that has claimed it, or else from the input.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.quads * 4u;
    let entry = item / params.quads % params.entries;
    let outer = item / params.quads / params.entries;
    let claim = claims[entry];
    if claim == 0u {
        store_y(outer, entry, inner, load_x(outer, entry, inner));
    } else {
        store_y(outer, entry, inner, load_updates(outer, claim - 1u, inner));
    }
}
