// The first stage of a reduction down the columns of a matrix. A thread takes a part of four neighbouring columns.
//
// Expects: `partials.wgsl`, `load_x(row, column)`, `store_y(part, column, vec4)`, `padding_for`, UNROLL, and
// `params.{threads, vec4s, length, part_length}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = thread_number(workgroup, thread);
    if number >= params.threads { return; }
    let column = 4u * (number % params.vec4s);
    let part = number / params.vec4s;
    let end = min((part + 1u) * params.part_length, params.length);

    let first = load_x(part * params.part_length, column);
    let padding = Partial4(padding_for(first[0]), padding_for(first[1]), padding_for(first[2]), padding_for(first[3]));

    var totals = padding;
    for (var at = part * params.part_length; at < end; at += UNROLL) {
        {% for step in range(UNROLL) -%}
        let vector{{step}} = load_x(min(at + {{step}}u, end - 1u), column);
        {% endfor %}{% for step in range(UNROLL) -%}
        totals = combine_vec4s(totals, select_vec4s(padding, vector{{step}}, vec4(at + {{step}}u < end)));
        {% endfor %}
    }
    store_y(part, column, totals);
}
