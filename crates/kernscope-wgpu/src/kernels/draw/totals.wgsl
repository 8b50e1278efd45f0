// The first stage of a draw: stores the total of each part of a row, and clears the row's histograms.
//
// Expects: `thread_groups.wgsl`, `scores.wgsl`, the buffer `totals`, ROUNDS, and if there are any, `histograms`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let row = member.row / params.parts;
    var total = EMPTY_TOTAL;
    for (var first = first_position(member); first < params.length; first += position_step()) {
        let scores = load_scores(row, first);
        let greatest = max(max(scores.values.x, scores.values.y), max(scores.values.z, scores.values.w));
        let weights = select(exp(log_weights(scores.values, greatest)), vec4(0.0), scores.keys == vec4(HIDDEN));
        let own = vec2(greatest, dot(weights, vec4(1.0)));
        total = merge(total, select(own, BAD_TOTAL, any(scores.keys == vec4(BAD))));
    }
    total = group_merge(member, total);
    if !member.stores { return; }
    if thread == 0u { totals[member.row] = total; }
    {% if ROUNDS > 0 -%}
    for (var round = member.row % params.parts; round < ROUNDS; round += params.parts) {
        histograms[(row * ROUNDS + round) * THREADS + thread] = 0u;
    }
    {% endif %}
}
