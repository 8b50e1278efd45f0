// exp(x - max) / sum over each row.

alias Partial = f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_team(workgroup, thread);

    var peaks = vec4(LOWEST);
    for (var step = 0u; step < steps(); step++) {
        peaks = max(peaks, hold(step, read_first(member, step, LOWEST)));
    }
    let peak = team_max(member, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));

    // A NaN that `max` passed over comes back here, and through the sum reaches the whole row.
    var sums = vec4(0.0);
    for (var step = 0u; step < steps(); step++) {
        let weights = exp(read_again(member, step, peak) - peak);
        sums += hold(step, padded(member, step, weights, 0.0));
    }
    // The total is zero only if the whole row is -inf.
    let total = team_add_f32(member, dot(sums, vec4(1.0)));
    let scale = select(nan(), 1.0 / total, is_normal(total));

    for (var step = 0u; step < steps(); step++) {
        if stores(member, step) {
            let quad = read_again(member, step, 0.0);
            store_y(member.row, column(member, step), select(exp(quad - peak), quad, HELD > 0u) * scale);
        }
    }
}
