// A workgroup takes TILE_Q queries, and goes through the keys TILE_K at a time. Each of its DOWN × ACROSS threads has
// ROWS queries, and of each of them one quad of the scores and QUADS quads of the result. Those are spread out,
// so that neighbouring threads touch neighbouring memory.

const GROUP = DOWN * ACROSS;
const TILE_Q = DOWN * ROWS;
const TILE_K = 4u * ACROSS;
const WIDTH_QUADS = ACROSS * QUADS;

// Every index of these is a constant once functions are inlined, so they live in registers.
var<private> scores: array<vec4f, ROWS>;
var<private> sums: array<array<vec4f, QUADS>, ROWS>;
var<private> peaks: array<f32, ROWS>;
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

fn begin(workgroup: vec3u, thread: u32) -> Tile {
    {% for row in range(ROWS) -%}
    peaks[{{row}}] = LOWEST;
    {% endfor -%}
    let tiles = (params.queries + TILE_Q - 1u) / TILE_Q;
    let batch = workgroup_number(workgroup) / tiles;
    let query = workgroup_number(workgroup) % tiles * TILE_Q;
    // With PAIR = 2, four neighbours form a square. Then two of them share each read of workgroup memory, which halves
    // its time on some GPUs.
    let x = thread % PAIR + thread / (PAIR * PAIR) % (ACROSS / PAIR) * PAIR;
    let y = thread / PAIR % PAIR + thread / (PAIR * ACROSS) * PAIR;
    return Tile(min(batch, params.batches - 1u), query, x, y, batch < params.batches);
}

// The `index`th quad of the tile's queries, keys or values. Places past the end repeat the last ones, and no load is
// under a branch, so that the divisions in its address can be done once.
{% for name, count in [["q", "queries"], ["k", "keys"]] -%}
fn fetch_{{name}}(tile: Tile, first: u32, index: u32) -> vec4<Element> {
    let column = 4u * (index % DEPTH_QUADS);
    let quad = load_{{name}}(tile.batch, min(first + index / DEPTH_QUADS, params.{{count}} - 1u), min(column, (DEPTH - 1u) & ~3u));
    return select(vec4<Element>(), quad, lanes_before(column, DEPTH) | vec4(DEPTH == 4u * DEPTH_QUADS));
}

{% endfor -%}
fn fetch_v(tile: Tile, first: u32, index: u32) -> vec4<Element> {
    let column = min(4u * (index % WIDTH_QUADS), (WIDTH - 1u) & ~3u);
    return load_v(tile.batch, min(first + index / WIDTH_QUADS, params.keys - 1u), column);
}

// A value past the end has the weight zero, but zero times anything could be NaN.
fn unless_past_end(first: u32, index: u32, quad: vec4<Element>) -> vec4<Element> {
    return select(vec4<Element>(), quad, first + index / WIDTH_QUADS < params.keys);
}

{% if not SHUFFLES -%}
var<workgroup> exchange: array<array<f32, ACROSS>, TILE_Q>;
{% endif %}

{% for combine in ["max", "add_f32"] -%}
// Combines a value for each row among the threads that share the row. A barrier must come between two calls.
fn across_{{combine}}(tile: Tile, own: array<f32, ROWS>) -> array<f32, ROWS> {
    var values = own;
    {% if SHUFFLES -%}
    {% for distance in [1, 2, 4, 8] if distance < ACROSS %}{% for row in range(ROWS) -%}
    values[{{row}}] = {{combine}}(values[{{row}}], subgroupShuffleXor(values[{{row}}], {{distance * PAIR if distance > 1 else 1}}u));
    {% endfor %}{% endfor %}
    {% else -%}
    {% for row in range(ROWS) -%}
    exchange[tile.y + {{row}}u * DOWN][tile.x] = values[{{row}}];
    {% endfor -%}
    workgroupBarrier();
    for (var other = 1u; other < ACROSS; other++) {
        {% for row in range(ROWS) -%}
        values[{{row}}] = {{combine}}(values[{{row}}], exchange[tile.y + {{row}}u * DOWN][tile.x ^ other]);
        {% endfor %}
    }
    {% endif -%}
    return values;
}

{% endfor -%}
// Turns the products in `scores` into weights.
fn weigh(tile: Tile, first_key: u32) {
    var highest = peaks;
    let key = first_key + 4u * tile.x;
    {% for row in range(ROWS) %}{% for lane in range(4) -%}
    scores[{{row}}][{{lane}}] = score(tile.batch, tile.query + tile.y + {{row}}u * DOWN, key + {{lane}}u, scores[{{row}}][{{lane}}]);
    highest[{{row}}] = max(highest[{{row}}], scores[{{row}}][{{lane}}]);
    {% endfor %}{% endfor -%}
    highest = across_max(tile, highest);
    {% for row in range(ROWS) -%}
    raise({{row}}u, highest[{{row}}], lanes_before(key, params.keys));
    {% endfor %}
}

fn raise(row: u32, peak: f32, exists: vec4<bool>) {
    let shrink = exp(peaks[row] - peak);
    let weights = select(vec4(0.0), exp(scores[row] - peak), exists);
    peaks[row] = peak;
    totals[row] = totals[row] * shrink + (weights.x + weights.y) + (weights.z + weights.w);
    scores[row] = vec4(usable(weights.x), usable(weights.y), usable(weights.z), usable(weights.w));
    {% for quad in range(QUADS) -%}
    sums[row][{{quad}}] *= usable(shrink);
    {% endfor %}
}

fn end(tile: Tile) {
    let whole = across_add_f32(tile, totals);
    if !tile.stores { return; }
    {% for row in range(ROWS) %}{% for quad in range(QUADS) -%}
    deliver(tile.batch, tile.query + tile.y + {{row}}u * DOWN, 4u * (tile.x + {{quad}}u * ACROSS), sums[{{row}}][{{quad}}], whole[{{row}}]);
    {% endfor %}{% endfor %}
}
