// Copies a batch of matrices to one with aligned rows. A thread moves one vec4 of each row in a band of ROWS, so that
// its loads overlap. The copy has room for rows past the last, which repeat it.
//
// Expects: `load_x` and `store_y` by batch, row and column, ROWS, and `params.{threads, rows, bands, vec4s}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let batch = item / params.vec4s / params.bands;
    let top = item / params.vec4s % params.bands * ROWS;
    let column = item % params.vec4s * 4u;
    {% for row in range(ROWS) -%}
    let vector{{row}} = load_x(batch, min(top + {{row}}u, params.rows - 1u), column);
    {% endfor %}{% for row in range(ROWS) -%}
    store_y(batch, top + {{row}}u, column, vector{{row}});
    {% endfor %}
}
