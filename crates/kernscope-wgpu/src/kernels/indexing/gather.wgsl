// y[outer, position, inner] = x[outer, indices[position], inner]. With IS_PART, x is only a part of the table, and
// positions whose entries lie elsewhere are skipped.
//
// Expects: `indices.wgsl`, `load_x`, `store_y`, `params.{threads, vec4s, index_count}`, and with IS_PART
// `params.{first, part_entries}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.vec4s * 4u;
    let position = item / params.vec4s % params.index_count;
    let outer = item / params.vec4s / params.index_count;
    var entry = entry_of(position, outer == 0u && inner == 0u);
    {% if IS_PART -%}
    // An entry before the first wraps around, and so is past the last.
    entry -= params.first;
    if entry >= params.part_entries { return; }
    {% endif -%}
    store_y(outer, position, inner, load_x(outer, entry, inner));
}
