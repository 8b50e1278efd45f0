// Attention for one query in each workgroup, over all its keys or a part of them. In each step every thread scores one
// key. Then each of DOWN teams takes ACROSS of those keys, with a thread for each quad of their values.

const DOWN = THREADS / ACROSS;
const STRIPS = (WIDTH_QUADS + ACROSS - 1u) / ACROSS;

var<workgroup> scores: array<array<f32, ACROSS>, DOWN>;
var<workgroup> partials: array<Partial, THREADS>;

fn within_depth(column: u32, quad: vec4f) -> vec4f {
    return select(vec4(0.0), quad, lanes_before(column, DEPTH) | vec4(DEPTH % 4u == 0u));
}

// Here and for the values, many loads start before the first is used, so that their latencies overlap.
fn score_key(batch: u32, query: u32, key: u32) -> f32 {
    if key >= params.keys { return LOWEST; }
    var products = vec4(0.0);
    for (var first = 0u; first < DEPTH; first += 4u * BURST) {
        {% for quad in range(BURST) -%}
        let key{{quad}} = load_k(batch, key, first + {{4 * quad}}u);
        {% endfor %}{% for quad in range(BURST) -%}
        products += within_depth(first + {{4 * quad}}u, load_q(batch, query, first + {{4 * quad}}u) * key{{quad}});
        {% endfor %}
    }
    return score(batch, query, key, dot(products, vec4(1.0)));
}

fn weigh(batch: u32, first_key: u32, team: u32, column: u32) -> Partial {
    var partial = Partial(vec4(0.0), LOWEST, 0.0);
    for (var at = 0u; at < ACROSS; at++) {
        partial.peak = max(partial.peak, scores[team][at]);
    }
    {% set burst = [ACROSS, 16] | min -%}
    for (var at = 0u; at < ACROSS; at += {{burst}}u) {
        {% for key in range(burst) -%}
        let value{{key}} = load_v(batch, min(first_key + at + {{key}}u, params.keys - 1u), column);
        {% endfor %}{% for key in range(burst) -%}
        let exists{{key}} = first_key + at + {{key}}u < params.keys;
        let weight{{key}} = select(0.0, exp(scores[team][at + {{key}}u] - partial.peak), exists{{key}});
        partial.total += weight{{key}};
        partial.sums += select(vec4(0.0), usable(weight{{key}}) * value{{key}}, exists{{key}});
        {% endfor %}
    }
    return partial;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = workgroup_number(workgroup);
    let part = number % params.parts;
    let row = number / params.parts / STRIPS;
    let batch = row / params.queries;
    if batch >= params.batches { return; }
    let quad = number / params.parts % STRIPS * ACROSS + thread % ACROSS;
    let team = thread / ACROSS;

    var partial = Partial(vec4(0.0), LOWEST, 0.0);
    let end = min((part + 1u) * params.part_length, params.keys);
    for (var first_key = part * params.part_length; first_key < end; first_key += THREADS) {
        scores[team][thread % ACROSS] = score_key(batch, row % params.queries, first_key + thread);
        workgroupBarrier();
        partial = merged(partial, weigh(batch, first_key + team * ACROSS, team, 4u * min(quad, WIDTH_QUADS - 1u)));
        workgroupBarrier();
    }

    for (var distance = DOWN / 2u; distance > 0u; distance /= 2u) {
        if team >= distance && team < 2u * distance { partials[thread] = partial; }
        workgroupBarrier();
        if team < distance { partial = merged(partial, partials[thread + distance * ACROSS]); }
    }
    if team == 0u && quad < WIDTH_QUADS {
        {% if IN_PARTS -%}
        parts[(row * WIDTH_QUADS + quad) * params.parts + part] = partial;
        {% else -%}
        deliver_partial(row, quad, partial);
        {% endif %}
    }
}
