// y[block, starts[block] + entry, inner] = update[block, entry, inner]. The rest of y is left as it is.
//
// Expects: `load_update`, `load_starts`, `store_y`, and `params.{threads, vec4s, entries, last_start}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.vec4s * 4u;
    let entry = item / params.vec4s % params.entries;
    let block = item / params.vec4s / params.entries;
    let start = min(u32(max(load_starts(block), 0)), params.last_start);
    store_y(block, start + entry, inner, load_update(block, entry, inner));
}
