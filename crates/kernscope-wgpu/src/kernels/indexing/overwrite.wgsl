// The second stage of a scatter that overwrites. It copies each entry from the update that has claimed it, or else from
// the input.
//
// Expects: the buffer `claims`, `load_x`, `load_updates`, `store_y`, and `params.{threads, vec4s, entries}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.vec4s * 4u;
    let entry = item / params.vec4s % params.entries;
    let outer = item / params.vec4s / params.entries;
    let claim = claims[entry];
    if claim == 0u {
        store_y(outer, entry, inner, load_x(outer, entry, inner));
    } else {
        store_y(outer, entry, inner, load_updates(outer, claim - 1u, inner));
    }
}
