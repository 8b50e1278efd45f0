// Softmax: exp(x - max) / sum over each row.
//
// Expects: `thread_groups.wgsl`, `row_cache.wgsl`, `store_y(row, column, vec4)`, and with KEEPS_SUBNORMALS
// `subnormals.wgsl`.

alias Partial = f32;

{% if KEEPS_SUBNORMALS -%}
// A logarithm may follow, so a probability must not be flushed to zero. The weights are 2^64 times too large, until
// `scale_down` writes the result's bits.
const WEIGHT_SCALE = 0x1p64f;

fn weigh(differences: vec4f) -> vec4f {
    let is_tiny = differences < vec4(-60.0);
    let powers = exp(select(differences, differences + 64.0 * LOG_2, is_tiny));
    return select(powers * WEIGHT_SCALE, powers, is_tiny);
}

fn unscale(scaled: vec4f) -> vec4f {
    return vec4(scale_down(scaled.x), scale_down(scaled.y), scale_down(scaled.z), scale_down(scaled.w));
}
{% else -%}
const WEIGHT_SCALE = 1.0;

fn weigh(differences: vec4f) -> vec4f { return exp(differences); }
fn unscale(scaled: vec4f) -> vec4f { return scaled; }
{% endif %}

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
        let weights = weigh(read_again(member, step, row_max) - row_max);
        sums += cache(step, padded(member, step, weights, 0.0));
    }
    // The total is zero only if the whole row is -inf.
    let total = group_add_f32(member, dot(sums, vec4(1.0)));
    let scale = select(nan(), WEIGHT_SCALE / total, is_normal(total));

    for (var step = 0u; step < steps(); step++) {
        if stores(member, step) {
            let vector = read_again(member, step, 0.0);
            let weights = select(weigh(vector - row_max), vector, CACHED_VEC4S > 0u);
            store_y(member.row, column(member, step), unscale(weights * scale));
        }
    }
}
