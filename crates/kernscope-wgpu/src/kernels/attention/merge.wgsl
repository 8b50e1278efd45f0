// The second stage of attention whose keys were divided among workgroups: merges their states. A workgroup takes one
// query, and its thread groups share the parts.
//
// Expects: `partials.wgsl`, the buffer `parts`, and `params.parts`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = workgroup_number(workgroup) / STRIPS;
    if row >= params.batches * params.queries { return; }
    let vec4_index = workgroup_number(workgroup) % STRIPS * GROUP_SIZE + thread % GROUP_SIZE;

    var partial = Partial(vec4f(), LOWEST, 0.0);
    for (var part = thread / GROUP_SIZE; part < params.parts; part += GROUPS) {
        partial = merged(partial, parts[(row * params.parts + part) * VALUE_VEC4S + min(vec4_index, VALUE_VEC4S - 1u)]);
    }
    partial = merge_groups(thread, partial);
    if thread < GROUP_SIZE { store_partial(row, vec4_index, partial); }
}
