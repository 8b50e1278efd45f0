// The second stage of attention whose keys were divided among workgroups: merges their states.
//
// Expects: `partials.wgsl`, the buffer `parts`, and `params.{threads, parts}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = thread_number(workgroup, thread);
    if number >= params.threads { return; }
    var partial = parts[number * params.parts];
    for (var part = 1u; part < params.parts; part++) {
        partial = merged(partial, parts[number * params.parts + part]);
    }
    store_partial(number / VALUE_VEC4S, number % VALUE_VEC4S, partial);
}
