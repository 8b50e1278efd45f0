// Layer norm and RMS norm. The variance is taken around the mean, in a pass of its own, because
// mean(x²) - mean(x)² cancels when the mean is large.

alias Partial = f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_team(workgroup, thread);
    let first = 4u * member.place;

    var mean = 0.0;
    if CENTERED {
        var sums = vec4(0.0);
        for (var at = first; at < params.length; at += 4u * TEAM) {
            sums += select(vec4(0.0), load_x(member.row, at), lanes_before(at, params.length));
        }
        mean = team_add_f32(member, dot(sums, vec4(1.0))) / f32(params.length);
    }

    var squares = vec4(0.0);
    for (var at = first; at < params.length; at += 4u * TEAM) {
        let deviations = select(vec4(0.0), load_x(member.row, at) - mean, lanes_before(at, params.length));
        squares += deviations * deviations;
    }
    let variance = team_add_f32(member, dot(squares, vec4(1.0))) / f32(params.length);
    let scale = inverseSqrt(variance + epsilon());

    for (var at = first; member.stores && at < params.length; at += 4u * TEAM) {
        finish(member.row, at, (load_x(member.row, at) - mean) * scale);
    }
}
