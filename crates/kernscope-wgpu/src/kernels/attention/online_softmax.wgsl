// What all attention kernels share of the online softmax, which takes a few keys at a time. For each query a kernel
// keeps the greatest score so far, the total of the weights exp(score - greatest), and the sums of the weighted values.
// When the greatest score rises, total and sums are rescaled to match. It starts at LOWEST and not at -inf, so that a
// score of -inf has the weight zero even if no other has come yet.
//
// Expects: `adjust_score`, `load_mask0` and so on for each of MASKS, `store_with_epilogue(batch, query, column, vec4)`,
// `load_ranges` with HAS_RANGES, SKIPS_LATER_KEYS, MASKS_LATER_KEYS, ZERO_NAN, VALUE_SIZE, and
// `params.{batches, queries, keys}`.

// The keys from `first` up to but without `end`.
struct KeyRange {
    first: u32,
    end: u32,
}

// The keys that take part for a query. Neither bound falls from one query to the next. Places past the last query
// repeat the last one.
fn key_range(batch: u32, query: u32) -> KeyRange {
    let row = min(query, params.queries - 1u);
    {% if HAS_RANGES -%}
    let bounds = max(vec2(load_ranges(batch, row, 0u), load_ranges(batch, row, 1u)), vec2(0));
    return KeyRange(min(u32(bounds.x), params.keys), min(u32(bounds.y), params.keys));
    {%- elif SKIPS_LATER_KEYS -%}
    return KeyRange(0u, min(row + 1u, params.keys));
    {%- else -%}
    return KeyRange(0u, params.keys);
    {%- endif %}
}

// Which of the four keys from `key` on lie in a range.
fn in_range(key: u32, range: KeyRange) -> vec4<bool> {
    return components_before(key, range.end) & !components_before(key, range.first);
}

// The score for the dot product of a query and a key. Places past the last query or key repeat the last one. The
// caller must keep a key outside the query's range from the maximum, and give it the weight zero.
fn score(batch: u32, query: u32, key: u32, product: f32) -> f32 {
    let row = min(query, params.queries - 1u);
    let column = min(key, params.keys - 1u);
    let adjusted = adjust_score(product{% for mask in range(MASKS) %}, load_mask{{mask}}(batch, row, column){% endfor %});
    return select(adjusted, LOWEST, MASKS_LATER_KEYS && key > query);
}

// A power of two that keeps the total of all weights under one, so that the sums overflow only if the result does.
// It cancels in the division by the total. The cooperative kernel needs none, since its values are `f16`.
fn weight_scale() -> f32 {
    return bitcast<f32>((95u + countLeadingZeros(params.keys)) << 23u);
}

// With ZERO_NAN, a row whose softmax is NaN gives zeros. A weight of NaN must then reach the total, which marks the
// row, but not the sums.
fn drop_nan(weight: f32) -> f32 {
    return select(weight, 0.0, ZERO_NAN && is_nan(weight));
}

// Divides the sums by the total, and stores them. The total is zero if all scores are -inf, and that too makes a
// softmax NaN.
fn store_output(batch: u32, query: u32, column: u32, sums: vec4f, total: f32) {
    if batch < params.batches && query < params.queries && column < VALUE_SIZE {
        var output = sums * select(select(nan(), 0.0, ZERO_NAN), 1.0 / total, is_normal(total));
        {% if HAS_RANGES -%}
        let range = key_range(batch, query);
        output = select(vec4(0.0), output, range.first < range.end);
        {% endif -%}
        store_with_epilogue(batch, query, column, output);
    }
}
