// What both tiled attention kernels share. A workgroup takes TILE_Q queries, and goes through the keys TILE_K at a
// time. Each of its THREADS_Y × THREADS_X threads has ROWS queries, and for each of them one vec4 of the scores and
// VEC4S_PER_THREAD vec4s of the result. Those are spread out, so that neighbouring threads touch neighbouring memory.
//
// Expects: `online_softmax.wgsl`; `load_q`, `load_k` and `load_v` by batch, row and column; the type Element;
// THREADS_X, THREADS_Y, ROWS, VEC4S_PER_THREAD, HEAD_SIZE, HEAD_VEC4S and PAIR; and SHUFFLES if the threads of a row
// are lanes of one subgroup.

const WORKGROUP_SIZE = THREADS_Y * THREADS_X;
const TILE_Q = THREADS_Y * ROWS;
const TILE_K = 4u * THREADS_X;
const VALUE_VEC4S = THREADS_X * VEC4S_PER_THREAD;

// Every index of these is a constant once functions are inlined, so they live in registers.
var<private> scores: array<vec4f, ROWS>;
var<private> sums: array<array<vec4f, VEC4S_PER_THREAD>, ROWS>;
var<private> max_scores: array<f32, ROWS>;
// Only the thread's own weights, until the end.
var<private> totals: array<f32, ROWS>;

struct Tile {
    batch: u32,
    query: u32,
    // The thread's place.
    x: u32,
    y: u32,
    // A workgroup past the end repeats the last matrix, to reach the same barriers, but must store nothing.
    stores: bool,
}

fn begin_tile(workgroup: vec3u, thread: u32) -> Tile {
    {% for row in range(ROWS) -%}
    max_scores[{{row}}] = LOWEST;
    {% endfor -%}
    let tiles = (params.queries + TILE_Q - 1u) / TILE_Q;
    let batch = workgroup_number(workgroup) / tiles;
    let query = workgroup_number(workgroup) % tiles * TILE_Q;
    // With PAIR = 2, four neighbours form a square. Then two of them share each read of workgroup memory, which halves
    // its time on some GPUs.
    let x = thread % PAIR + thread / (PAIR * PAIR) % (THREADS_X / PAIR) * PAIR;
    let y = thread / PAIR % PAIR + thread / (PAIR * THREADS_X) * PAIR;
    return Tile(min(batch, params.batches - 1u), query, x, y, batch < params.batches);
}

// The `index`th vec4 of the tile's queries, keys or values. Places past the end repeat the last ones, and no load is
// under a branch, so that the divisions in its address can be done once.
{% for name, count in [["q", "queries"], ["k", "keys"]] -%}
fn fetch_{{name}}(tile: Tile, first: u32, index: u32) -> vec4<Element> {
    let column = 4u * (index % HEAD_VEC4S);
    let vector = load_{{name}}(tile.batch, min(first + index / HEAD_VEC4S, params.{{count}} - 1u), min(column, (HEAD_SIZE - 1u) & ~3u));
    return select(vec4<Element>(), vector, components_before(column, HEAD_SIZE) | vec4(HEAD_SIZE == 4u * HEAD_VEC4S));
}

{% endfor -%}
fn fetch_v(tile: Tile, first: u32, index: u32) -> vec4<Element> {
    let column = min(4u * (index % VALUE_VEC4S), (VALUE_SIZE - 1u) & ~3u);
    return load_v(tile.batch, min(first + index / VALUE_VEC4S, params.keys - 1u), column);
}

// A value past the end has the weight zero, but zero times anything could be NaN.
fn zero_past_end(first: u32, index: u32, vector: vec4<Element>) -> vec4<Element> {
    return select(vec4<Element>(), vector, first + index / VALUE_VEC4S < params.keys);
}

{% if not SHUFFLES -%}
var<workgroup> exchange: array<array<f32, THREADS_X>, TILE_Q>;
{% endif %}

{% for combine in ["max", "add_f32"] -%}
// Combines a value for each row among the threads that share the row. A barrier must come between two calls.
fn row_{{combine}}(tile: Tile, own: array<f32, ROWS>) -> array<f32, ROWS> {
    var values = own;
    {% if SHUFFLES -%}
    {% for distance in [1, 2, 4, 8] if distance < THREADS_X %}{% for row in range(ROWS) -%}
    values[{{row}}] = {{combine}}(values[{{row}}], subgroupShuffleXor(values[{{row}}], {{distance * PAIR if distance > 1 else 1}}u));
    {% endfor %}{% endfor %}
    {% else -%}
    {% for row in range(ROWS) -%}
    exchange[tile.y + {{row}}u * THREADS_Y][tile.x] = values[{{row}}];
    {% endfor -%}
    workgroupBarrier();
    for (var other = 1u; other < THREADS_X; other++) {
        {% for row in range(ROWS) -%}
        values[{{row}}] = {{combine}}(values[{{row}}], exchange[tile.y + {{row}}u * THREADS_Y][tile.x ^ other]);
        {% endfor %}
    }
    {% endif -%}
    return values;
}

{% endfor -%}
// Turns the dot products in `scores` into weights.
fn weigh(tile: Tile, first_key: u32) {
    var highest = max_scores;
    let key = first_key + 4u * tile.x;
    {% for row in range(ROWS) %}{% for component in range(4) -%}
    scores[{{row}}][{{component}}] = score(
        tile.batch, tile.query + tile.y + {{row}}u * THREADS_Y, key + {{component}}u, scores[{{row}}][{{component}}],
    );
    highest[{{row}}] = max(highest[{{row}}], scores[{{row}}][{{component}}]);
    {% endfor %}{% endfor -%}
    highest = row_max(tile, highest);
    {% for row in range(ROWS) -%}
    update_softmax({{row}}u, highest[{{row}}], components_before(key, params.keys));
    {% endfor %}
}

// Moves a row's total and sums to a new greatest score, and adds the weights of the keys that exist to the total.
fn update_softmax(row: u32, max_score: f32, exists: vec4<bool>) {
    let rescale = exp(max_scores[row] - max_score);
    let weights = select(vec4(0.0), exp(scores[row] - max_score), exists);
    max_scores[row] = max_score;
    totals[row] = totals[row] * rescale + (weights.x + weights.y) + (weights.z + weights.w);
    scores[row] = vec4(drop_nan(weights.x), drop_nan(weights.y), drop_nan(weights.z), drop_nan(weights.w));
    {% for slot in range(VEC4S_PER_THREAD) -%}
    sums[row][{{slot}}] *= drop_nan(rescale);
    {% endfor %}
}

fn end_tile(tile: Tile) {
    let row_totals = row_add_f32(tile, totals);
    if !tile.stores { return; }
    {% for row in range(ROWS) %}{% for slot in range(VEC4S_PER_THREAD) -%}
    store_output(
        tile.batch, tile.query + tile.y + {{row}}u * THREADS_Y, 4u * (tile.x + {{slot}}u * THREADS_X),
        sums[{{row}}][{{slot}}], row_totals[{{row}}],
    );
    {% endfor %}{% endfor %}
}
