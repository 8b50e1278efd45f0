// y[outer, pick, inner] = x[outer, indices[pick] - first, inner], for the picks whose entries this part of a table holds.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.quads * 4u;
    let pick = item / params.quads % params.picks;
    let outer = item / params.quads / params.picks;
    // An entry before the first wraps around, and so is past the last.
    let entry = entry_of(pick, outer == 0u && inner == 0u) - params.first;
    if entry < params.held { store_y(outer, pick, inner, load_x(outer, entry, inner)); }
}
