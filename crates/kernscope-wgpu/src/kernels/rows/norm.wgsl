// Layer norm and RMS norm. The variance is taken around the mean, in a pass of its own, because mean(x²) - mean(x)²
// cancels when the mean is large.
//
// Expects: `thread_groups.wgsl`, `row_cache.wgsl`, `inverse_deviation`, the epilogue's functions by row and column,
// and CENTERED.

alias Partial = f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);

    var sums = vec4(0.0);
    for (var step = 0u; (CENTERED || CACHED_VEC4S > 0u) && step < steps(); step++) {
        sums += cache(step, read_first(member, step, 0.0));
    }
    var mean = 0.0;
    if CENTERED { mean = group_add_f32(member, dot(sums, vec4(1.0))) / f32(params.length); }

    var squares = vec4(0.0);
    for (var step = 0u; step < steps(); step++) {
        let deviations = padded(member, step, read_again(member, step, 0.0) - mean, 0.0);
        squares += deviations * deviations;
    }
    let variance = group_add_f32(member, dot(squares, vec4(1.0))) / f32(params.length);
    let scale = inverse_deviation(variance);

    {% if CACHED_VEC4S > 1 -%}
    var results: array<Results, CACHED_VEC4S>;
    if loads_together(thread) {
        {% for step in range(CACHED_VEC4S) -%}
        results[{{step}}] = apply_epilogue(member.row, column_within(member, {{step}}u), (cached[{{step}}] - mean) * scale);
        {% endfor %}
    }
    {% for step in range(CACHED_VEC4S) -%}
    if stores(member, {{step}}u) { store_results(member.row, column(member, {{step}}u), results[{{step}}]); }
    {% endfor %}{% else -%}
    for (var step = 0u; step < steps(); step++) {
        if stores(member, step) {
            store_with_epilogue(member.row, column(member, step), (read_again(member, step, 0.0) - mean) * scale);
        }
    }
    {% endif %}
}
