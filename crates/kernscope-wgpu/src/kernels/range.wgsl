// y[i] = start + i × delta, with a thread for each vec4.
//
// Expects: `load_start`, `load_delta`, `store_y(index, vec4)`, the type Element and `params.threads`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item < params.threads {
        let steps = vec4<Element>(4u * item + vec4(0u, 1u, 2u, 3u));
        store_y(4u * item, load_start(0u) + steps * load_delta(0u));
    }
}
