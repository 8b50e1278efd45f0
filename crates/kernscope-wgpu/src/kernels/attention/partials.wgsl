// The online softmax of one query after some of its keys, for one vec4 of the result, and how two such states merge.
//
// Expects: `online_softmax.wgsl`.

const VALUE_VEC4S = (VALUE_SIZE + 3u) / 4u;

struct Partial {
    sums: vec4f,
    max_score: f32,
    total: f32,
}

fn merged(a: Partial, b: Partial) -> Partial {
    let max_score = max(a.max_score, b.max_score);
    let rescale = exp(vec2(a.max_score, b.max_score) - max_score);
    return Partial(a.sums * drop_nan(rescale.x) + b.sums * drop_nan(rescale.y), max_score, a.total * rescale.x + b.total * rescale.y);
}

fn store_partial(row: u32, vec4_index: u32, partial: Partial) {
    store_output(row / params.queries, row % params.queries, 4u * vec4_index, partial.sums, partial.total);
}
