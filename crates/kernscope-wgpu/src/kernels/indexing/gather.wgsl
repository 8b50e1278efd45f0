// y[outer, pick, inner] = x[outer, indices[pick], inner]. A part of a table serves only the picks whose entries it holds.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.quads * 4u;
    let pick = item / params.quads % params.picks;
    let outer = item / params.quads / params.picks;
    var entry = entry_of(pick, outer == 0u && inner == 0u);
    {% if IS_PART -%}
    // An entry before the first wraps around, and so is past the last.
    entry -= params.first;
    if entry >= params.held { return; }
    {% endif -%}
    store_y(outer, pick, inner, load_x(outer, entry, inner));
}
