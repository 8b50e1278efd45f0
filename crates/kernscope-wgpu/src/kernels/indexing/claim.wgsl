// Leaves for each entry the number of the last pick that names it, counting from one.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pick = thread_number(workgroup, thread);
    if pick < params.threads {
        atomicMax(&claims[entry_of(pick, true)], pick + 1u);
    }
}
