// Combines the elements of each row. A long row is cut into parts, each with a team and a result of its own.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_team(workgroup, thread);
    let row = member.row % params.whole_rows;
    let part = member.row / params.whole_rows;
    let end = min((part + 1u) * params.part_length, params.length);

    var padding = vec4(neutral());
    if !EMPTY_ROWS { padding = vec4(padding_for(load_x(row, part * params.part_length).x)); }

    // Several quads are loaded before any is used, so that their latencies overlap.
    var totals = padding;
    for (var at = part * params.part_length + 4u * member.place; at < end; at += 4u * TEAM * BURST) {
        {% for step in range(BURST) -%}
        let at{{step}} = at + {{4 * step}}u * TEAM;
        let quad{{step}} = load_x(row, min(at{{step}}, (end - 1u) & ~3u));
        {% endfor -%}
        if at{{BURST - 1}} + 3u < end {
            {% for step in range(BURST) -%}
            totals = combine_quads(totals, quad{{step}});
            {% endfor %}
        } else {
            {% for step in range(BURST) -%}
            totals = combine_quads(totals, select(padding, quad{{step}}, lanes_before(at{{step}}, end)));
            {% endfor %}
        }
    }
    var total = combine(combine(totals.x, totals.y), combine(totals.z, totals.w));
    total = team_combine(member, total);
    if member.stores && member.place == 0u {
        store_y(row, part, conclude(total));
    }
}
