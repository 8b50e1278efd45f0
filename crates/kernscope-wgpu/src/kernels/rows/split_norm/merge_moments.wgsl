// The second stage of a split norm: merges the moments of each group's parts, and stores the group's mean and inverse
// deviation for each of its channels.
//
// Expects: `thread_groups.wgsl`, `load_partial(group, column)`, the buffer `statistics`, `inverse_deviation`, and
// `params.{length, members}`.

struct Partial {
    count: f32,
    mean: f32,
    // The sum of the squared deviations from the mean.
    squares: f32,
}

// Chan's formula.
fn merge(a: Partial, b: Partial) -> Partial {
    if a.count == 0.0 { return b; }
    if b.count == 0.0 { return a; }
    let count = a.count + b.count;
    let share = b.count / count;
    let shift = b.mean - a.mean;
    return Partial(count, a.mean + shift * share, a.squares + b.squares + shift * shift * a.count * share);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    var moments = Partial();
    for (var at = 4u * member.rank; at < params.length; at += 4u * GROUP_SIZE) {
        let part = load_partial(member.row, at);
        moments = merge(moments, Partial(part.x, part.y, part.z));
    }
    moments = group_merge(member, moments);

    let scale = inverse_deviation(moments.squares / moments.count);
    for (var channel = member.rank; member.stores && channel < params.members; channel += GROUP_SIZE) {
        statistics[member.row * params.members + channel] = vec2(moments.mean, scale);
    }
}
