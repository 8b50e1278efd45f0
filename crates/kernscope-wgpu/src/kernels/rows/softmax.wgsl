// Softmax: exp(x - max) / sum over each row.
//
// Expects: `thread_groups.wgsl`, `row_cache.wgsl` and `store_y(row, column, vec4)`.

alias Partial = f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);

    var maxima = vec4(LOWEST);
    for (var step = 0u; step < steps(); step++) {
        maxima = max(maxima, cache(step, read_first(member, step, LOWEST)));
    }
    let row_max = group_max(member, max(max(maxima.x, maxima.y), max(maxima.z, maxima.w)));

    // A NaN that `max` passed over comes back here, and through the sum reaches the whole row.
    var sums = vec4(0.0);
    for (var step = 0u; step < steps(); step++) {
        let weights = exp(read_again(member, step, row_max) - row_max);
        sums += cache(step, padded(member, step, weights, 0.0));
    }
    // The total is zero only if the whole row is -inf.
    let total = group_add_f32(member, dot(sums, vec4(1.0)));
    let scale = select(nan(), 1.0 / total, is_normal(total));

    for (var step = 0u; step < steps(); step++) {
        if stores(member, step) {
            let vector = read_again(member, step, 0.0);
            store_y(member.row, column(member, step), select(exp(vector - row_max), vector, CACHED_VEC4S > 0u) * scale);
        }
    }
}
