// What both tiled matmul kernels share. A workgroup computes one TILE_M × TILE_N tile of the result, in steps of TILE_K
// along K. These functions move one step's tiles of both operands to workgroup memory, as vec4s, and the finished sums
// out.
//
// Expects: `put_a`, `get_a`, `put_b` and `get_b` from the kernel, which owns the shared tiles; the problem's
// `find_row`, `load_a(batch, row, k)`, `load_b` and the epilogue's functions, its types Row, Element and Sum, and
// `params.{batches, m, n, k}`; TILE_M, TILE_N, TILE_K, WORKGROUP_SIZE, A_TRANSPOSED, B_TRANSPOSED, B_BY_COLUMN,
// B_PACKED, B_RUN, RAGGED_K, CHECKS_K and `params.split_length`; with SPLIT_K the buffer `partial_sums` and
// `params.splits`; and with B_PACKED `quantised.wgsl` in place of `load_b`.
{#- With ROUTED, a batch is an expert, and `sorted_rows.wgsl` says which one each tile of rows has. #}

struct Tile {
    batch: u32,
    row: u32,
    column: u32,
    // With split-K, several workgroups share a tile, and each sums k from `start` to `end`.
    split: u32,
    start: u32,
    end: u32,
}

fn find_tile(workgroup: vec3u) -> Tile {
    let across = (params.n + TILE_N - 1u) / TILE_N;
    let down = (params.m + TILE_M - 1u) / TILE_M;
    let number = workgroup_number(workgroup);
    let matrix = number / across / down;
    let split = {% if SPLIT_K %}matrix % params.splits{% else %}0u{% endif %};
    let start = split * params.split_length;
    return Tile(
        {% if ROUTED %}expert_of_tile(number / across){% else %}matrix{% endif %}{% if SPLIT_K %} / params.splits{% endif %},
        number / across % down * TILE_M,
        number % across * TILE_N,
        split,
        start,
        min(start + params.split_length, params.k),
    );
}

// The row and the first column of the `index`th vec4 of a shared tile. Neighbouring threads take vec4s that are
// neighbours in memory, which for a transposed operand means down a column.
fn vec4_place(index: u32, rows: u32, columns: u32, transposed: bool) -> vec2u {
    let vec4s = columns / 4u;
    return select(vec2(index / vec4s, index % vec4s * 4u), vec2(index % rows, index / rows * 4u), transposed);
}

// What lies past an edge repeats the last row, column or k. If TILE_K divides K, no k is past the edge.
fn clamp_k(k: u32) -> u32 { return select(k, min(k, params.k - 1u), RAGGED_K); }
fn clamp_k_to_vec4(k: u32) -> u32 { return select(k, min(k, (params.k - 1u) & ~3u), RAGGED_K); }

fn place_in_a(index: u32) -> vec2u { return vec4_place(index, TILE_M, TILE_K, A_TRANSPOSED); }

fn fetch_a(tile: Tile, row: Row, first_k: u32, index: u32) -> vec4<Element> {
    return load_a(tile.batch, row, clamp_k_to_vec4(first_k + place_in_a(index).y));
}

fn within_k_a(first_k: u32, index: u32) -> vec4<bool> {
    return components_before(first_k + place_in_a(index).y, params.k);
}

{% if B_BY_COLUMN -%}
// The right operand is loaded and staged as the left is, with a row for each column of the result.
{% if B_PACKED -%}
// A thread takes runs of {{B_RUN}} vec4s, each from one word. It unpacks them only as it stages them.
fn place_in_b(index: u32) -> vec2u {
    let slot = index / WORKGROUP_SIZE;
    let run = slot / {{B_RUN}}u * WORKGROUP_SIZE + index % WORKGROUP_SIZE;
    return vec4_place(run * {{B_RUN}}u + slot % {{B_RUN}}u, TILE_N, TILE_K, false);
}

fn fetch_b(tile: Tile, first_k: u32, index: u32) -> PackedWeights {
    let at = vec2(tile.column, first_k) + place_in_b(index);
    return load_packed({% if ROUTED %}tile.batch * params.n + {% endif %}min(at.x, params.n - 1u), clamp_k(at.y));
}

fn put_run(packed: PackedWeights, index: u32) {
    let place = place_in_b(index);
    var run = packed;
    {% if B_RUN * 4 * BITS < 32 %}run.words[0] >>= place.y % PER_WORD * BITS;{% endif %}
    {% for first in range(0, 4 * B_RUN, 4) -%}
    put_b(place + vec2(0u, {{first}}u), vec4<Element>(unpack_vec4(run, {{first}}u)));
    {% endfor %}
}
{% else -%}
fn place_in_b(index: u32) -> vec2u { return vec4_place(index, TILE_N, TILE_K, false); }

fn fetch_b(tile: Tile, first_k: u32, index: u32) -> vec4<Element> {
    let at = vec2(tile.column, first_k) + place_in_b(index);
    return load_b(tile.batch, min(at.x, params.n - 1u), clamp_k_to_vec4(at.y));
}
{% endif %}
fn within_k_b(first_k: u32, index: u32) -> vec4<bool> {
    return components_before(first_k + place_in_b(index).y, params.k);
}
{% else -%}
fn place_in_b(index: u32) -> vec2u { return vec4_place(index, TILE_K, TILE_N, B_TRANSPOSED); }

fn fetch_b(tile: Tile, first_k: u32, index: u32) -> vec4<Element> {
    let at = vec2(first_k, tile.column) + place_in_b(index);
    return load_b(tile.batch, clamp_k(at.x), min(at.y, (params.n - 1u) & ~3u));
}

fn within_k_b(first_k: u32, index: u32) -> vec4<bool> {
    return vec4(first_k + place_in_b(index).x < params.k);
}
{% endif %}

{% set vec4s = {"a": range(TILE_M * TILE_K // 4 // WORKGROUP_SIZE), "b": range(TILE_N * TILE_K // 4 // WORKGROUP_SIZE)} -%}
{% set loads = {"a": vec4s.a, "b": range(0, vec4s.b | length, B_RUN)} -%}
// What one thread moves to the next shared tiles, and the rows of the left operand that they come from.
struct Prefetch {
    {% for side in loads %}{% for slot in loads[side] -%}
    {{side}}{{slot}}: {{"PackedWeights" if side == "b" and B_PACKED else "vec4<Element>"}},
    {% endfor %}{% endfor %}
    {% for slot in vec4s.a -%}
    row{{slot}}: Row,
    {% endfor %}
}

fn new_prefetch(tile: Tile, thread: u32) -> Prefetch {
    var prefetch: Prefetch;
    {% for slot in vec4s.a -%}
    prefetch.row{{slot}} = find_row(min(tile.row + place_in_a(thread + {{slot}}u * WORKGROUP_SIZE).x, params.m - 1u));
    {% endfor %}
    return prefetch;
}

// Starts to load the next tiles, if there are any. The branch matters: without it a compiler moves the loads down to
// their first use, where nothing hides their latency.
fn fetch(prefetch: ptr<function, Prefetch>, tile: Tile, first_k: u32, thread: u32) {
    if first_k < tile.end {
        {% for side in loads %}{% for slot in loads[side] -%}
        (*prefetch).{{side}}{{slot}} = fetch_{{side}}(tile, {% if side == "a" %}(*prefetch).row{{slot}}, {% endif %}first_k, thread + {{slot}}u * WORKGROUP_SIZE);
        {% endfor %}{% endfor %}
    }
}

// Writes what `fetch` has loaded to the shared tiles.
fn stage(prefetch: Prefetch, first_k: u32, thread: u32) {
    {% for side in loads %}{% for slot in loads[side] %}{% if side == "b" and B_PACKED -%}
    put_run(prefetch.b{{slot}}, thread + {{slot}}u * WORKGROUP_SIZE);
    {% else -%}
    put_{{side}}(place_in_{{side}}(thread + {{slot}}u * WORKGROUP_SIZE), prefetch.{{side}}{{slot}});
    {% endif %}{% endfor %}{% endfor %}
    // Values past the end of K must be zero in both operands, since anything else times zero could be NaN. They are
    // cleared once staged, because code that touches a vec4 on its way slows every step.
    if CHECKS_K && first_k + TILE_K > params.k {
        {% for side in vec4s -%}
        for (var index = thread; index < {{vec4s[side] | length}}u * WORKGROUP_SIZE; index += WORKGROUP_SIZE) {
            let place = place_in_{{side}}(index);
            put_{{side}}(place, select(vec4<Element>(), get_{{side}}(place), within_k_{{side}}(first_k, index)));
        }
        {% endfor %}
    }
}

// A tile is stored a few vec4s at a time. All of them are finished first, under one branch, so that the loads of the
// epilogue overlap. Sums past an edge are finished with the last row's or column's inputs, and are not stored.
{% if SPLIT_K -%}
alias Finished = vec4<Sum>;

fn finish(tile: Tile, place: vec2u, sums: vec4<Sum>) -> Finished {
    return sums;
}

fn store_finished(tile: Tile, place: vec2u, sums: Finished) {
    let at = vec2(tile.row, tile.column) + place;
    let row = (tile.split * params.batches + tile.batch) * params.m + at.x;
    partial_sums[row * ((params.n + 3u) / 4u) + at.y / 4u] = sums;
}
{% else -%}
alias Finished = Results;

fn finish(tile: Tile, place: vec2u, sums: vec4<Sum>) -> Finished {
    let at = min(vec2(tile.row, tile.column) + place, vec2(params.m - 1u, (params.n - 1u) & ~3u));
    return apply_epilogue(tile.batch, at.x, at.y, sums);
}

fn store_finished(tile: Tile, place: vec2u, results: Finished) {
    store_results(tile.batch, tile.row + place.x, tile.column + place.y, results);
}
{% endif %}
fn store_if_inside(tile: Tile, place: vec2u, finished: Finished) {
    if tile.row + place.x < params.m && tile.column + place.y < params.n {
        store_finished(tile, place, finished);
    }
}
