// Copies padded rows to dense ones, as bits. A thread writes whole vec4s, each of which may span two rows.
//
// Expects: `load_x(index)`, `store_y(index, vec4)`, VEC4S_PER_THREAD, and `params.{vec4s, length, row_stride, last}`.

fn gather(first: u32) -> vec4u {
    let row = first / params.length;
    let columns = first % params.length + vec4(0u, 1u, 2u, 3u);
    let skipped = select(vec4(0u), vec4(params.row_stride - params.length), columns >= vec4(params.length));
    let at = min(row * params.row_stride + columns + skipped, vec4(params.last));
    return vec4(load_x(at.x), load_x(at.y), load_x(at.z), load_x(at.w));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = workgroup_number(workgroup) * VEC4S_PER_THREAD * THREADS + thread;
    {% for turn in range(VEC4S_PER_THREAD) -%}
    let vector{{turn}} = gather(4u * min(item + {{turn}}u * THREADS, params.vec4s - 1u));
    {% endfor %}{% for turn in range(VEC4S_PER_THREAD) -%}
    if item + {{turn}}u * THREADS < params.vec4s { store_y(4u * (item + {{turn}}u * THREADS), vector{{turn}}); }
    {% endfor %}
}
