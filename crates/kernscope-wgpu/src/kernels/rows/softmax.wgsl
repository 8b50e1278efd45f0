// exp(x - max) / sum over each row. The second and third reading of a row come from the cache.

alias Partial = f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_team(workgroup, thread);
    let first = 4u * member.place;

    var peaks = vec4(-infinity());
    for (var at = first; at < params.length; at += 4u * TEAM) {
        peaks = select(peaks, max(peaks, load_x(member.row, at)), lanes_before(at, params.length));
    }
    let peak = team_max(member, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));

    var sums = vec4(0.0);
    for (var at = first; at < params.length; at += 4u * TEAM) {
        sums += select(vec4(0.0), weights(member.row, at, peak), lanes_before(at, params.length));
    }
    let scale = 1.0 / team_add_f32(member, dot(sums, vec4(1.0)));

    for (var at = first; member.stores && at < params.length; at += 4u * TEAM) {
        store_y(member.row, at, weights(member.row, at, peak) * scale);
    }
}

// A NaN that `max` passed over comes back here, and through the sum reaches the whole row.
fn weights(row: u32, at: u32, peak: f32) -> vec4f {
    let shifted = load_x(row, at) - peak;
    return vec4(exp_f32(shifted.x), exp_f32(shifted.y), exp_f32(shifted.z), exp_f32(shifted.w));
}
