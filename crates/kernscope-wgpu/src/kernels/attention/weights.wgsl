// The softmax of attention, taken a few keys at a time. For each query there is the greatest score so far, its
// peak; the total of the weights exp(score - peak); and the sums of the weighted values. When the peak rises, total
// and sums shrink to match.
// Peaks start at LOWEST and not at -inf, so that a score of -inf has the weight zero even if no other has come yet.

// Places past the last query or key repeat the last one, which changes no peak. The caller must give such a key the
// weight zero.
fn score(batch: u32, query: u32, key: u32, product: f32) -> f32 {
    let row = min(query, params.queries - 1u);
    let column = min(key, params.keys - 1u);
    let adjusted = adjust(product{% for mask in range(MASKS) %}, load_mask{{mask}}(batch, row, column){% endfor %});
    return select(adjusted, LOWEST, CAUSAL && key > query);
}

// A weight of NaN always reaches the total. If its row is to be zero, it must not reach the sums.
fn usable(weight: f32) -> f32 {
    return select(weight, 0.0, ZERO_NAN && is_nan(weight));
}

// The total is zero if all scores are -inf, and that too makes a softmax NaN.
fn deliver(batch: u32, query: u32, column: u32, sums: vec4f, total: f32) {
    if batch < params.batches && query < params.queries && column < WIDTH {
        finish(batch, query, column, sums * select(select(nan(), 0.0, ZERO_NAN), 1.0 / total, is_normal(total)));
    }
}
