// Attention for one query in each workgroup, over all its keys or a part of them. In each step every thread scores one
// key. Then each of THREADS_Y thread groups takes THREADS_X of those keys, with a thread for each vec4 of their values.
//
// Expects: `online_softmax.wgsl`, `partials.wgsl`, `operand_scales.wgsl`, `load_q`, `load_k`, `load_v`, THREADS_X,
// UNROLL, HEAD_SIZE, `params.parts`, and with IN_PARTS the buffer `parts`.

const THREADS_Y = THREADS / THREADS_X;
// The workgroups that share the columns of one result.
const STRIPS = (VALUE_VEC4S + THREADS_X - 1u) / THREADS_X;

var<workgroup> scores: array<array<f32, THREADS_X>, THREADS_Y>;
var<workgroup> partials: array<Partial, THREADS>;

// Clears the components past the end of a head.
fn within_head(column: u32, vector: vec4f) -> vec4f {
    return select(vec4(0.0), vector, components_before(column, HEAD_SIZE) | vec4(HEAD_SIZE % 4u == 0u));
}

// Here and for the values, many loads start before the first is used, so that their latencies overlap.
fn score_key(batch: u32, query: u32, key: u32, end: u32) -> f32 {
    if key >= end { return LOWEST; }
    var products = vec4(0.0);
    for (var first = 0u; first < HEAD_SIZE; first += 4u * UNROLL) {
        {% for slot in range(UNROLL) -%}
        let key{{slot}} = load_k(batch, key, first + {{4 * slot}}u);
        {% endfor %}{% for slot in range(UNROLL) -%}
        let query{{slot}} = scale_q(load_q(batch, query, first + {{4 * slot}}u));
        products += within_head(first + {{4 * slot}}u, query{{slot}} * scale_k(key{{slot}}));
        {% endfor %}
    }
    return score(batch, query, key, dot(products, vec4(1.0)));
}

// The online softmax over one thread group's keys in this step, for one vec4 of the values.
fn weigh(batch: u32, first_key: u32, end: u32, group: u32, column: u32) -> Partial {
    var partial = Partial(vec4(0.0), LOWEST, 0.0);
    for (var at = 0u; at < THREADS_X; at++) {
        partial.max_score = max(partial.max_score, scores[group][at]);
    }
    {% set unroll = [THREADS_X, 16] | min -%}
    for (var at = 0u; at < THREADS_X; at += {{unroll}}u) {
        {% for key in range(unroll) -%}
        let value{{key}} = load_v(batch, min(first_key + at + {{key}}u, end - 1u), column);
        {% endfor %}{% for key in range(unroll) -%}
        let exists{{key}} = first_key + at + {{key}}u < end;
        let weight{{key}} = select(0.0, exp(scores[group][at + {{key}}u] - partial.max_score) * weight_scale(), exists{{key}});
        partial.total += weight{{key}};
        partial.sums += select(vec4(0.0), drop_nan(weight{{key}}) * value{{key}}, exists{{key}});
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
    let vec4_index = number / params.parts % STRIPS * THREADS_X + thread % THREADS_X;
    let group = thread / THREADS_X;

    var partial = Partial(vec4(0.0), LOWEST, 0.0);
    // The parts share the query's own keys, in whole steps.
    let range = key_range(batch, row % params.queries);
    let steps = (max(range.end, range.first) - range.first + THREADS - 1u) / THREADS;
    let part_length = (steps + params.parts - 1u) / params.parts * THREADS;
    let start = range.first + part * part_length;
    let end = min(start + part_length, range.end);
    for (var first_key = start; first_key < end; first_key += THREADS) {
        scores[group][thread % THREADS_X] = score_key(batch, row % params.queries, first_key + thread, end);
        workgroupBarrier();
        partial = merged(partial, weigh(batch, first_key + group * THREADS_X, end, group, 4u * min(vec4_index, VALUE_VEC4S - 1u)));
        workgroupBarrier();
    }

    for (var distance = THREADS_Y / 2u; distance > 0u; distance /= 2u) {
        if group >= distance && group < 2u * distance { partials[thread] = partial; }
        workgroupBarrier();
        if group < distance { partial = merged(partial, partials[thread + distance * THREADS_X]); }
    }
    if group == 0u && vec4_index < VALUE_VEC4S {
        {% if IN_PARTS -%}
        parts[(row * VALUE_VEC4S + vec4_index) * params.parts + part] = partial;
        {% else -%}
        store_partial(row, vec4_index, partial);
        {% endif %}
    }
}
