// The state of one query after some of its keys, for one quad of the result.

const WIDTH_QUADS = (WIDTH + 3u) / 4u;

struct Partial {
    sums: vec4f,
    peak: f32,
    total: f32,
}

fn merged(a: Partial, b: Partial) -> Partial {
    let peak = max(a.peak, b.peak);
    let shrink = exp(vec2(a.peak, b.peak) - peak);
    return Partial(a.sums * usable(shrink.x) + b.sums * usable(shrink.y), peak, a.total * shrink.x + b.total * shrink.y);
}

fn deliver_partial(row: u32, quad: u32, partial: Partial) {
    deliver(row / params.queries, row % params.queries, 4u * quad, partial.sums, partial.total);
}
