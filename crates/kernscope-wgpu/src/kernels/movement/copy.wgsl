// Copies one view to another.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quad = thread_number(workgroup, thread);
    if quad < params.threads {
        store_y(4u * quad, load_x(4u * quad));
    }
}
