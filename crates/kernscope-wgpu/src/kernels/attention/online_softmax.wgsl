// What all attention kernels share of the online softmax, which takes a few keys at a time. For each query a kernel
// keeps the greatest score so far, the total of the weights exp(score - greatest), and the sums of the weighted values.
// When the greatest score rises, total and sums are rescaled to match. It starts at LOWEST and not at -inf, so that a
// score of -inf has the weight zero even if no other has come yet.
//
// Expects: `adjust_score`, `load_mask0` and so on for each of MASKS, `store_with_epilogue(batch, query, column, vec4)`,
// CAUSAL, ZERO_NAN, VALUE_SIZE, and `params.{batches, queries, keys}`.

// The score for the dot product of a query and a key. Places past the last query or key repeat the last one, which
// changes no maximum. The caller must give such a key the weight zero.
fn score(batch: u32, query: u32, key: u32, product: f32) -> f32 {
    let row = min(query, params.queries - 1u);
    let column = min(key, params.keys - 1u);
    let adjusted = adjust_score(product{% for mask in range(MASKS) %}, load_mask{{mask}}(batch, row, column){% endfor %});
    return select(adjusted, LOWEST, CAUSAL && key > query);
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
        store_with_epilogue(batch, query, column, sums * select(select(nan(), 0.0, ZERO_NAN), 1.0 / total, is_normal(total)));
    }
}
