// The first pass of dynamic quantisation: each workgroup stores the least and the greatest value of its part.
//
// Expects: `range.wgsl` with all that it expects, the buffer `ranges` and `params.workgroups`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let part = workgroup_number(workgroup);
    if part >= params.workgroups { return; }
    let extent = extent_of_part(part, params.workgroups, thread);
    if thread == 0u { ranges[part] = vec2(extent.x | 0x80000000u, extent.y); }
}
