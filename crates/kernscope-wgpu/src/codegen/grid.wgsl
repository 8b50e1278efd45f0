// Finds a thread in the grid of a dispatch.
//
// Expects: `params.grid_width` and THREADS, which every shader has.

// The linear index of a workgroup. A grid has at most 65,535 workgroups a side, so a long one is folded into rows. Its
// last row may overshoot.
fn workgroup_number(workgroup: vec3u) -> u32 {
    return workgroup.y * params.grid_width + workgroup.x;
}

// The linear index of a thread, in a kernel with THREADS threads to a workgroup.
fn thread_number(workgroup: vec3u, thread: u32) -> u32 {
    return workgroup_number(workgroup) * THREADS + thread;
}

// Which components of the vec4 that starts at the index `first` lie before the index `end`.
fn components_before(first: u32, end: u32) -> vec4<bool> {
    return first + vec4(0u, 1u, 2u, 3u) < vec4(end);
}
