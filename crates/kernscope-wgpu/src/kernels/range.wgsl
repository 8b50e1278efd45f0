// y[i] = start + i × delta, with a thread for each vec4.
//
// Expects: `load_start`, `load_delta`, `store_y(index, vec4)`, `element_at(index, start, delta)`, the type Element4 and
// `params.threads`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item < params.threads {
        let first = 4u * item;
        let start = load_start(0u);
        let delta = load_delta(0u);
        store_y(first, Element4({% for at in range(4) %}element_at(first + {{at}}u, start, delta), {% endfor %}));
    }
}
