// An elementwise kernel: stores each vec4 that `load_x` gives, which may be any expression of views. A thread loads all
// its vec4s before it stores one, so that their latencies overlap.
//
// Expects: `load_x(index)`, `store_y(index, vec4)`, VEC4S_PER_THREAD and `params.vec4s`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = workgroup_number(workgroup) * VEC4S_PER_THREAD * THREADS + thread;
    if first >= params.vec4s { return; }
    {% for step in range(VEC4S_PER_THREAD) -%}
    let at{{step}} = first + {{step}}u * THREADS;
    let vector{{step}} = load_x(4u * min(at{{step}}, params.vec4s - 1u));
    {% endfor %}
    {% for step in range(VEC4S_PER_THREAD) -%}
    if at{{step}} < params.vec4s { store_y(4u * at{{step}}, vector{{step}}); }
    {% endfor %}
}
