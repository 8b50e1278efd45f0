// Attention for up to four queries that share their keys, over all those keys or a part of them. A *row* is one query
// of one head, and each row has a component of the vec4s of scores. A step takes STEP_KEYS keys, in three phases:
//
// 1. KEY_LANES threads share the dot products of each key.
// 2. A thread for each key and row adds those up, and makes a score of them.
// 3. Each thread group weighs some of the keys, with a thread for each vec4 of their values.
//
// Expects: `online_softmax.wgsl`, `partials.wgsl`, `operand_scales.wgsl`, `load_q`, `load_k`, `load_v`, ROWS, STEP_KEYS,
// UNROLL, HEAD_SIZE, `params.{parts, shared_rows}`, and with IN_PARTS the buffer `parts`.

const KEY_LANES = 8u;
// The keys that the threads take at once in the first phase.
const PASS_KEYS = THREADS / KEY_LANES;
const GROUP_KEYS = STEP_KEYS / GROUPS;
// The threads for each key in the second phase: one for each row, or more. Fewer rows leave room for more keys.
const ROW_SLOTS = THREADS / STEP_KEYS;
// The padding spreads the lanes over the memory's banks.
const LANE_STRIDE = THREADS + 4u;
{% set rows = range(ROWS) -%}
{% set passes = range(STEP_KEYS // 32) -%}
{% set group_keys = range(STEP_KEYS * GROUP_SIZE // 256) %}
var<workgroup> products: array<f32, KEY_LANES * LANE_STRIDE>;
var<workgroup> scores: array<f32, THREADS>;

// The rows of a workgroup. If they are fewer than four, the last one repeats.
struct Rows {
    count: u32,
    batches: vec4u,
    queries: vec4u,
    // Each row's range of keys.
    first_keys: vec4u,
    end_keys: vec4u,
}

fn find_rows(block: u32) -> Rows {
    let blocks_per_key = (params.shared_rows + ROWS - 1u) / ROWS;
    let skipped = block % blocks_per_key * ROWS;
    var rows: Rows;
    rows.count = min(params.shared_rows - skipped, ROWS);
    let numbers = block / blocks_per_key * params.shared_rows + skipped + min(vec4(0u, 1u, 2u, 3u), vec4(rows.count - 1u));
    rows.batches = numbers / params.queries;
    rows.queries = numbers % params.queries;
    {% for row in range(4) -%}
    let range{{row}} = key_range(min(rows.batches[{{row}}], params.batches - 1u), rows.queries[{{row}}]);
    rows.first_keys[{{row}}] = range{{row}}.first;
    rows.end_keys[{{row}}] = range{{row}}.end;
    {% endfor -%}
    return rows;
}

// One part of the keys that any of the rows sees. The parts share them in whole steps.
fn keys_of_part(rows: Rows, part: u32) -> KeyRange {
    let first = min(min(rows.first_keys.x, rows.first_keys.y), min(rows.first_keys.z, rows.first_keys.w));
    let end = max(max(rows.end_keys.x, rows.end_keys.y), max(rows.end_keys.z, rows.end_keys.w));
    let steps = (max(end, first) - first + STEP_KEYS - 1u) / STEP_KEYS;
    let part_length = (steps + params.parts - 1u) / params.parts * STEP_KEYS;
    let start = first + part * part_length;
    return KeyRange(start, min(start + part_length, end));
}

// The first phase. Keys past the end repeat the last one.
fn multiply_keys(rows: Rows, keys: KeyRange, thread: u32) {
    const LAST_COLUMN = (max(HEAD_SIZE, 1u) - 1u) & ~3u;
    let lane = thread % KEY_LANES;
    {% for pass in passes -%}
    let key{{pass}} = min(keys.first + thread / KEY_LANES + {{pass}}u * PASS_KEYS, keys.end - 1u);
    var sums{{pass}} = vec4f();
    {% endfor %}
    for (var first = 0u; first < HEAD_SIZE; first += 4u * KEY_LANES * UNROLL) {
        {% for slot in range(UNROLL) -%}
        let column{{slot}} = first + 4u * (lane + {{slot}}u * KEY_LANES);
        {% for pass in passes %}var k{{pass}}_{{slot}} = vec4f(); {% endfor %}
        {% endfor -%}
        if loads_together(key0) {
            {% for slot in range(UNROLL) %}{% for pass in passes -%}
            k{{pass}}_{{slot}} = load_k(rows.batches.x, key{{pass}}, min(column{{slot}}, LAST_COLUMN));
            {% endfor %}{% endfor %}
        }
        {% for slot in range(UNROLL) %}{% for row in rows -%}
        let q{{row}}_{{slot}} = scale_q(load_q(rows.batches[{{row}}], rows.queries[{{row}}], min(column{{slot}}, LAST_COLUMN)));
        {% for pass in passes -%}
        sums{{pass}}[{{row}}] += dot_within_head(column{{slot}}, q{{row}}_{{slot}}, scale_k(k{{pass}}_{{slot}}));
        {% endfor %}{% endfor %}{% endfor %}
    }
    {% for pass in passes %}{% for row in range(256 // STEP_KEYS) -%}
    products[lane * LANE_STRIDE + (thread / KEY_LANES + {{pass}}u * PASS_KEYS) * ROW_SLOTS + {{row}}u] = sums{{pass}}[{{row}}];
    {% endfor %}{% endfor %}
}

// Leaves out the components past the end of a head.
fn dot_within_head(column: u32, q: vec4f, k: vec4f) -> f32 {
    if HEAD_SIZE % (4u * KEY_LANES * UNROLL) == 0u { return dot(q, k); }
    return dot(select(vec4f(), q * k, components_before(column, HEAD_SIZE)), vec4(1.0));
}

// Which of the rows see a key.
fn rows_that_see(rows: Rows, keys: KeyRange, key: u32) -> vec4<bool> {
    return (vec4(key) >= rows.first_keys) & (vec4(key) < min(rows.end_keys, vec4(keys.end)));
}

// The second phase.
fn score_keys(rows: Rows, keys: KeyRange, thread: u32) {
    let row = thread % ROW_SLOTS;
    let key = keys.first + thread / ROW_SLOTS;
    var product = 0.0;
    for (var lane = 0u; lane < KEY_LANES; lane++) { product += products[lane * LANE_STRIDE + thread]; }
    let adjusted = score(rows.batches[row], rows.queries[row], key, product);
    scores[thread] = select(LOWEST, adjusted, rows_that_see(rows, keys, key)[row]);
}

fn scores_of(index: u32) -> vec4f {
    return vec4({% for row in range(4) %}scores[ROW_SLOTS * index + {{row}}u % ROW_SLOTS], {% endfor %});
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = workgroup_number(workgroup);
    let part = number % params.parts;
    let rows = find_rows(number / params.parts / STRIPS);
    if rows.batches.x >= params.batches { return; }
    let vec4_index = number / params.parts % STRIPS * GROUP_SIZE + thread % GROUP_SIZE;
    let column = 4u * min(vec4_index, VALUE_VEC4S - 1u);
    // The first key of the thread's group within a step.
    let group_start = thread / GROUP_SIZE * GROUP_KEYS;

    var max_scores = vec4(LOWEST);
    var totals = vec4f();
    {% for row in rows -%}
    var sums{{row}} = vec4f();
    {% endfor %}
    for (var keys = keys_of_part(rows, part); keys.first < keys.end; keys.first += STEP_KEYS) {
        let first_key = keys.first + group_start;
        {% for key in group_keys %}var value{{key}} = vec4f(); {% endfor %}
        if first_key < keys.end {
            {% for key in group_keys -%}
            value{{key}} = load_v(rows.batches.x, min(first_key + {{key}}u, keys.end - 1u), column);
            {% endfor %}
        }
        multiply_keys(rows, keys, thread);
        workgroupBarrier();
        score_keys(rows, keys, thread);
        workgroupBarrier();

        let earlier_max = max_scores;
        {% for key in group_keys -%}
        let scores{{key}} = scores_of(group_start + {{key}}u);
        max_scores = max(max_scores, scores{{key}});
        {% endfor -%}
        let rescale = exp(earlier_max - max_scores);
        totals *= rescale;
        {% for row in rows -%}
        sums{{row}} *= drop_nan(rescale[{{row}}]);
        {% endfor %}{% for key in group_keys -%}
        {
            let is_seen = rows_that_see(rows, keys, first_key + {{key}}u);
            let weights = select(vec4f(), exp(scores{{key}} - max_scores) * weight_scale(), is_seen);
            totals += weights;
            {% for row in rows -%}
            if is_seen[{{row}}] { sums{{row}} += drop_nan(weights[{{row}}]) * value{{key}}; }
            {% endfor %}
        }
        {% endfor %}
    }

    {% for row in rows -%}
    let partial{{row}} = merge_groups(thread, Partial(sums{{row}}, max_scores[{{row}}], totals[{{row}}]));
    if thread < GROUP_SIZE && vec4_index < VALUE_VEC4S && {{row}}u < rows.count {
        let row = rows.batches[{{row}}] * params.queries + rows.queries[{{row}}];
        {% if IN_PARTS -%}
        parts[(row * params.parts + part) * VALUE_VEC4S + vec4_index] = partial{{row}};
        {% else -%}
        store_partial(row, vec4_index, partial{{row}});
        {% endif %}
    }
    {% endfor %}
}
