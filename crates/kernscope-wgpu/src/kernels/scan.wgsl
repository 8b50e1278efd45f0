// Running totals along each row, with a thread for each part of a row. With TOTALS, only the last of each part
// is stored. With CARRIES, a part starts from the total of the parts before it.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    // Neighbouring threads should read neighbouring memory.
    let row = select(item % params.rows, item / params.parts, DENSE_ROWS);
    let part = select(item / params.rows, item % params.parts, DENSE_ROWS);
    let end = min((part + 1u) * PART_LENGTH, params.length);

    let padding = padding_for(load_x(row, part * PART_LENGTH).x);

    var total = padding;
    {% if CARRIES %}if part > 0u { total = load_carries(row, part - 1u); }{% endif %}
    for (var at = part * PART_LENGTH; at < end; at += 4u) {
        var quad = select(vec4(padding), load_x(row, at), lanes_before(at, end));
        quad.x = combine(total, quad.x);
        quad.y = combine(quad.x, quad.y);
        quad.z = combine(quad.y, quad.z);
        quad.w = combine(quad.z, quad.w);
        total = quad.w;
        {% if not TOTALS %}store_y(row, at, quad);{% endif %}
    }
    {% if TOTALS %}store_y(row, part, total);{% endif %}
}
