// Copies a batch of matrices. A thread moves one quad of each of ROWS rows, so that its loads overlap. The copy
// has room for rows past the last, which repeat it.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let batch = item / params.quads / params.bands;
    let top = item / params.quads % params.bands * ROWS;
    let column = item % params.quads * 4u;
    {% for row in range(ROWS) -%}
    let quad{{row}} = load_x(batch, min(top + {{row}}u, params.rows - 1u), column);
    {% endfor %}{% for row in range(ROWS) -%}
    store_y(batch, top + {{row}}u, column, quad{{row}});
    {% endfor %}
}
