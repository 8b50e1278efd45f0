// A grid has at most 65,535 workgroups a side, so a long one is folded into rows. Its last row may overshoot.
fn workgroup_number(workgroup: vec3u) -> u32 {
    return workgroup.y * params.grid_width + workgroup.x;
}

fn thread_number(workgroup: vec3u, thread: u32) -> u32 {
    return workgroup_number(workgroup) * THREADS + thread;
}

// Which lanes of the quad that starts at `first` lie before `end`.
fn lanes_before(first: u32, end: u32) -> vec4<bool> {
    return first + vec4(0u, 1u, 2u, 3u) < vec4(end);
}
