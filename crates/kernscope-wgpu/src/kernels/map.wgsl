// Stores each quad that `load_x` gives, which may be any expression of views. A thread loads all its quads before it
// stores one, so that their latencies overlap.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = workgroup_number(workgroup) * QUADS * THREADS + thread;
    if first >= params.quads { return; }
    {% for step in range(QUADS) -%}
    let at{{step}} = first + {{step}}u * THREADS;
    let quad{{step}} = load_x(4u * min(at{{step}}, params.quads - 1u));
    {% endfor %}
    {% for step in range(QUADS) -%}
    if at{{step}} < params.quads { store_y(4u * at{{step}}, quad{{step}}); }
    {% endfor %}
}
