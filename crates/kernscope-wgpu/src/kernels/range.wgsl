// y[i] = start + i × delta.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quad = thread_number(workgroup, thread);
    if quad < params.threads {
        let steps = vec4<Element>(4u * quad + vec4(0u, 1u, 2u, 3u));
        store_y(4u * quad, load_start(0u) + steps * load_delta(0u));
    }
}
