// Flash attention in `f32` arithmetic. Keys and values take turns in one shared tile of workgroup memory, and each is
// fetched while the other is multiplied.
//
// Each of the THREADS_Y × THREADS_X threads has ROWS queries, and for each of them one vec4 of the scores and
// VEC4S_PER_THREAD vec4s of the result. Those are spread out, so that neighbouring threads touch neighbouring memory.
//
// Expects: `tiles.wgsl` with all that it expects; `operand_scales.wgsl`; THREADS_X, THREADS_Y, ROWS, VEC4S_PER_THREAD
// and PAIR; SHUFFLES if the threads of a row are lanes of one subgroup; and `fetch_offsets`, which lists the vec4s of
// q, k and v that thread 0 fetches.

// Row strides count vec4s. Odd ones spread a column over the memory's banks.
const ROW_STRIDE = HEAD_VEC4S | 1u;
const ROW_STRIDE_WEIGHTS = TILE_K / 4u + 1u;

var<workgroup> shared_q: array<vec4f, TILE_Q * ROW_STRIDE>;
var<workgroup> shared_tile: array<vec4f, TILE_K * max(ROW_STRIDE, VALUE_VEC4S)>;
var<workgroup> shared_weights: array<vec4f, TILE_Q * ROW_STRIDE_WEIGHTS>;

// The thread's place among the THREADS_X × THREADS_Y.
var<private> place: vec2u;
// Every index of these is a constant once functions are inlined, so they live in registers.
var<private> scores: array<vec4f, ROWS>;
var<private> sums: array<array<vec4f, VEC4S_PER_THREAD>, ROWS>;
var<private> max_scores: array<f32, ROWS>;
// Only the thread's own weights, until the end.
var<private> totals: array<f32, ROWS>;
var<private> ranges_of_rows: array<KeyRange, ROWS>;

{% set rows, vec4s = range(ROWS), range(VEC4S_PER_THREAD) %}

fn begin_tile(tile: Tile, thread: u32) {
    // With PAIR = 2, four neighbours form a square. Then two of them share each read of workgroup memory, which halves
    // its time on some GPUs.
    place.x = thread % PAIR + thread / (PAIR * PAIR) % (THREADS_X / PAIR) * PAIR;
    place.y = thread / PAIR % PAIR + thread / (PAIR * THREADS_X) * PAIR;
    {% for row in rows -%}
    max_scores[{{row}}] = LOWEST;
    ranges_of_rows[{{row}}] = key_range(tile.batch, tile.query + place.y + {{row}}u * THREADS_Y);
    {% endfor %}
}

fn stage_q(index: u32, vector: vec4f) {
    if index < TILE_Q * HEAD_VEC4S { shared_q[index / HEAD_VEC4S * ROW_STRIDE + index % HEAD_VEC4S] = scale_q(vector); }
}

// Keys are ordered by their component in a vec4 of scores, so that neighbouring threads read neighbouring rows.
fn stage_k(index: u32, vector: vec4f) {
    let key = index / HEAD_VEC4S;
    if key < TILE_K { shared_tile[(key % 4u * THREADS_X + key / 4u) * ROW_STRIDE + index % HEAD_VEC4S] = scale_k(vector); }
}

fn stage_v(index: u32, vector: vec4f) {
    if index < TILE_K * VALUE_VEC4S { shared_tile[index] = vector; }
}

// In both products, `min` changes nothing. It shows a browser that the loop's indices need no clamping.
fn multiply_keys() {
    let x = min(place.x, THREADS_X - 1u);
    let y = min(place.y, THREADS_Y - 1u);
    scores = array<vec4f, ROWS>();
    for (var step = 0u; step < HEAD_VEC4S; step++) {
        {% for row in rows -%}
        let q{{row}} = shared_q[(y + {{row}}u * THREADS_Y) * ROW_STRIDE + step];
        {% endfor %}{% for component in range(4) -%}
        let k{{component}} = shared_tile[({{component}}u * THREADS_X + x) * ROW_STRIDE + step];
        {% endfor %}{% for inner in range(4) %}{% for row in rows -%}
        scores[{{row}}] += q{{row}}[{{inner}}] * vec4(k0[{{inner}}], k1[{{inner}}], k2[{{inner}}], k3[{{inner}}]);
        {% endfor %}{% endfor %}
    }
}

fn multiply_values() {
    let x = min(place.x, THREADS_X - 1u);
    let y = min(place.y, THREADS_Y - 1u);
    for (var step = 0u; step < TILE_K / 4u; step++) {
        {% for row in rows -%}
        let weights{{row}} = shared_weights[(y + {{row}}u * THREADS_Y) * ROW_STRIDE_WEIGHTS + step];
        {% endfor %}{% for component in range(4) %}{% for slot in vec4s -%}
        let v{{component}}_{{slot}} = shared_tile[(4u * step + {{component}}u) * VALUE_VEC4S + x + {{slot}}u * THREADS_X];
        {% for row in rows -%}
        sums[{{row}}][{{slot}}] += weights{{row}}[{{component}}] * v{{component}}_{{slot}};
        {% endfor %}{% endfor %}{% endfor %}
    }
}

{% if not SHUFFLES -%}
var<workgroup> exchange: array<array<f32, THREADS_X>, TILE_Q>;
{% endif %}

{% for combine in ["max", "add_f32"] -%}
// Combines a value for each row among the threads that share the row. A barrier must come between two calls.
fn row_{{combine}}(own: array<f32, ROWS>) -> array<f32, ROWS> {
    var values = own;
    {% if SHUFFLES -%}
    {% for distance in [1, 2, 4, 8] if distance < THREADS_X %}{% for row in range(ROWS) -%}
    values[{{row}}] = {{combine}}(values[{{row}}], subgroupShuffleXor(values[{{row}}], {{distance * PAIR if distance > 1 else 1}}u));
    {% endfor %}{% endfor %}
    {% else -%}
    {% for row in range(ROWS) -%}
    exchange[place.y + {{row}}u * THREADS_Y][place.x] = values[{{row}}];
    {% endfor -%}
    workgroupBarrier();
    for (var other = 1u; other < THREADS_X; other++) {
        {% for row in range(ROWS) -%}
        values[{{row}}] = {{combine}}(values[{{row}}], exchange[place.y + {{row}}u * THREADS_Y][place.x ^ other]);
        {% endfor %}
    }
    {% endif -%}
    return values;
}

{% endfor -%}
// Turns the dot products in `scores` into weights.
fn weigh(tile: Tile, first_key: u32) {
    var highest = max_scores;
    let key = first_key + 4u * place.x;
    {% for row in rows -%}
    let counts{{row}} = in_range(key, ranges_of_rows[{{row}}]);
    {% for component in range(4) -%}
    scores[{{row}}][{{component}}] = score(
        tile.batch, tile.query + place.y + {{row}}u * THREADS_Y, key + {{component}}u, scores[{{row}}][{{component}}],
    );
    highest[{{row}}] = max(highest[{{row}}], select(LOWEST, scores[{{row}}][{{component}}], counts{{row}}[{{component}}]));
    {% endfor %}{% endfor -%}
    highest = row_max(highest);
    {% for row in range(ROWS) -%}
    update_softmax({{row}}u, highest[{{row}}], counts{{row}});
    {% endfor %}
}

// Moves a row's total and sums to a new greatest score, and adds the weights of the keys that count to the total.
fn update_softmax(row: u32, max_score: f32, counts: vec4<bool>) {
    let rescale = exp(max_scores[row] - max_score);
    let weights = select(vec4(0.0), exp(scores[row] - max_score) * weight_scale(), counts);
    max_scores[row] = max_score;
    totals[row] = totals[row] * rescale + (weights.x + weights.y) + (weights.z + weights.w);
    scores[row] = vec4(drop_nan(weights.x), drop_nan(weights.y), drop_nan(weights.z), drop_nan(weights.w));
    {% for slot in range(VEC4S_PER_THREAD) -%}
    sums[row][{{slot}}] *= drop_nan(rescale);
    {% endfor %}
}

fn end_tile(tile: Tile) {
    let row_totals = row_add_f32(totals);
    if !tile.stores { return; }
    {% for row in range(ROWS) %}{% for slot in range(VEC4S_PER_THREAD) -%}
    store_output(
        tile.batch, tile.query + place.y + {{row}}u * THREADS_Y, 4u * (place.x + {{slot}}u * THREADS_X),
        sums[{{row}}][{{slot}}], row_totals[{{row}}],
    );
    {% endfor %}{% endfor %}
}

@compute @workgroup_size(THREADS_Y * THREADS_X)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = find_tile(workgroup);
    begin_tile(tile, thread);
    {% for at in fetch_offsets.k -%}
    var k{{at}} = fetch_k(tile, tile.keys.first, thread + {{at}}u);
    {% endfor %}{% for at in fetch_offsets.q -%}
    stage_q(thread + {{at}}u, fetch_q(tile, tile.query, thread + {{at}}u));
    {% endfor %}

    for (var first_key = tile.keys.first; first_key < tile.keys.end; first_key += TILE_K) {
        {% for at in fetch_offsets.k -%}
        stage_k(thread + {{at}}u, k{{at}});
        {% endfor %}{% for at in fetch_offsets.v -%}
        let v{{at}} = fetch_v(tile, first_key, thread + {{at}}u);
        {% endfor -%}
        workgroupBarrier();
        multiply_keys();
        weigh(tile, first_key);
        workgroupBarrier();

        {% for at in fetch_offsets.v -%}
        stage_v(thread + {{at}}u, zero_past_end(tile, first_key, thread + {{at}}u, v{{at}}));
        {% endfor %}{% for row in rows -%}
        shared_weights[(place.y + {{row}}u * THREADS_Y) * ROW_STRIDE_WEIGHTS + place.x] = scores[{{row}}];
        {% endfor -%}
        workgroupBarrier();
        if first_key + TILE_K < tile.keys.end {
            {% for at in fetch_offsets.k -%}
            k{{at}} = fetch_k(tile, first_key + TILE_K, thread + {{at}}u);
            {% endfor %}
        }
        multiply_values();
        workgroupBarrier();
    }
    end_tile(tile);
}
