// Copies padded rows to dense ones. A thread writes QUADS whole quads, each of which may span two rows.

fn gather(first: u32) -> vec4u {
    let row = first / params.length;
    let columns = first % params.length + vec4(0u, 1u, 2u, 3u);
    let skipped = select(vec4(0u), vec4(params.pitch - params.length), columns >= vec4(params.length));
    let at = min(row * params.pitch + columns + skipped, vec4(params.last));
    return vec4(load_x(at.x), load_x(at.y), load_x(at.z), load_x(at.w));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = workgroup_number(workgroup) * QUADS * THREADS + thread;
    {% for turn in range(QUADS) -%}
    let quad{{turn}} = gather(4u * min(item + {{turn}}u * THREADS, params.quads - 1u));
    {% endfor %}{% for turn in range(QUADS) -%}
    if item + {{turn}}u * THREADS < params.quads { store_y(4u * (item + {{turn}}u * THREADS), quad{{turn}}); }
    {% endfor %}
}
