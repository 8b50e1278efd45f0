// Running totals along each row, with a thread for each part of a row. With ONLY_TOTALS, just the last total of each
// part is stored. With CARRIES, a part starts from the total of the parts before it.
//
// Expects: `partials.wgsl`, `load_x(row, column)`, `store_y`, `load_carries` with CARRIES, `combine`, `padding_for`,
// PART_LENGTH, DENSE_ROWS, and `params.{threads, rows, parts, length}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    // Neighbouring threads should read neighbouring memory.
    let row = select(item % params.rows, item / params.parts, DENSE_ROWS);
    let part = select(item / params.rows, item % params.parts, DENSE_ROWS);
    let end = min((part + 1u) * PART_LENGTH, params.length);

    let padding = padding_for(load_x(row, part * PART_LENGTH)[0]);

    var total = padding;
    {% if CARRIES %}if part > 0u { total = load_carries(row, part - 1u); }{% endif %}
    for (var at = part * PART_LENGTH; at < end; at += 4u) {
        var vector = select_vec4s(splat(padding), load_x(row, at), components_before(at, end));
        vector[0] = combine(total, vector[0]);
        vector[1] = combine(vector[0], vector[1]);
        vector[2] = combine(vector[1], vector[2]);
        vector[3] = combine(vector[2], vector[3]);
        total = vector[3];
        {% if not ONLY_TOTALS %}store_y(row, at, vector);{% endif %}
    }
    {% if ONLY_TOTALS %}store_y(row, part, total);{% endif %}
}
