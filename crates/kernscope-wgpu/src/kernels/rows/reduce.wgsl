// Reduces each row. A long row is cut into parts, each with a thread group and a result of its own.
//
// Expects: `thread_groups.wgsl`, `partials.wgsl`, `load_x(row, column)`, `store_y(row, part, value)`, `combine`,
// `neutral`, `padding_for`, `finalise`, which turns a sum into a mean, UNROLL, EMPTY_ROWS, and `params.{whole_rows,
// length, part_length}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let row = member.row % params.whole_rows;
    let part = member.row / params.whole_rows;
    let end = min((part + 1u) * params.part_length, params.length);

    var padding = splat(neutral());
    if !EMPTY_ROWS { padding = splat(padding_for(load_x(row, part * params.part_length)[0])); }

    // Several vec4s are loaded before any is used, so that their latencies overlap.
    var totals = padding;
    for (var at = part * params.part_length + 4u * member.rank; at < end; at += 4u * GROUP_SIZE * UNROLL) {
        {% for step in range(UNROLL) -%}
        let at{{step}} = at + {{4 * step}}u * GROUP_SIZE;
        let vector{{step}} = load_x(row, min(at{{step}}, (end - 1u) & ~3u));
        {% endfor -%}
        if at{{UNROLL - 1}} + 3u < end {
            {% for step in range(UNROLL) -%}
            totals = combine_vec4s(totals, vector{{step}});
            {% endfor %}
        } else {
            {% for step in range(UNROLL) -%}
            totals = combine_vec4s(totals, select_vec4s(padding, vector{{step}}, components_before(at{{step}}, end)));
            {% endfor %}
        }
    }
    var total = combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
    total = group_combine(member, total);
    if member.stores && member.rank == 0u {
        store_y(row, part, finalise(total));
    }
}
