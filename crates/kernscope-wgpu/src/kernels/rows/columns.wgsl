// The first stage of a reduction down the columns of a matrix. A thread takes a part of four neighbouring columns.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = thread_number(workgroup, thread);
    if number >= params.threads { return; }
    let column = 4u * (number % params.quads);
    let part = number / params.quads;
    let end = min((part + 1u) * params.part_length, params.length);

    let first = load_x(part * params.part_length, column);
    let padding = vec4(padding_for(first.x), padding_for(first.y), padding_for(first.z), padding_for(first.w));

    var totals = padding;
    for (var at = part * params.part_length; at < end; at += BURST) {
        {% for step in range(BURST) -%}
        let quad{{step}} = load_x(min(at + {{step}}u, end - 1u), column);
        {% endfor %}{% for step in range(BURST) -%}
        totals = combine_quads(totals, select(padding, quad{{step}}, at + {{step}}u < end));
        {% endfor %}
    }
    store_y(part, column, totals);
}
