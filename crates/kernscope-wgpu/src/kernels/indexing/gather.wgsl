// y[outer, pick, inner] = x[outer, indices[pick], inner].

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.quads * 4u;
    let pick = item / params.quads % params.picks;
    let outer = item / params.quads / params.picks;
    store_y(outer, pick, inner, load_x(outer, entry_of(pick, outer == 0u && inner == 0u), inner));
}
