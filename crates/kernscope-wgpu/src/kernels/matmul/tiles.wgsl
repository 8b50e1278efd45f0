// A workgroup computes one TILE_M × TILE_N tile of a product, DEPTH terms at a time. These functions move such a
// slab of both operands to workgroup memory, as quads, and the finished sums out. The kernel owns that memory,
// and gives access to it with `put_a`, `get_a`, `put_b` and `get_b`.

struct Tile {
    batch: u32,
    row: u32,
    column: u32,
    // Several workgroups may share a tile, and each then sums one slice of the terms.
    slice: u32,
    start: u32,
    end: u32,
}

fn find_tile(workgroup: vec3u) -> Tile {
    let across = (params.n + TILE_N - 1u) / TILE_N;
    let down = (params.m + TILE_M - 1u) / TILE_M;
    let number = workgroup_number(workgroup);
    let matrix = number / across / down;
    let slice = {% if SLICED %}matrix % params.slices{% else %}0u{% endif %};
    let start = slice * params.slice_terms;
    return Tile(
        matrix{% if SLICED %} / params.slices{% endif %},
        number / across % down * TILE_M,
        number % across * TILE_N,
        slice,
        start,
        min(start + params.slice_terms, params.k),
    );
}

// The row and the first column of the `index`th quad of a slab. Neighbouring threads take quads that are
// neighbours in memory, which for a transposed operand means down a column.
fn quad_place(index: u32, rows: u32, columns: u32, transposed: bool) -> vec2u {
    let quads = columns / 4u;
    return select(vec2(index / quads, index % quads * 4u), vec2(index % rows, index / rows * 4u), transposed);
}

// What lies past an edge repeats the last row, column or term. Where the slabs divide the terms, all of them exist.
fn existing_term(term: u32) -> u32 { return select(term, min(term, params.k - 1u), RAGGED_DEPTH); }
fn existing_terms(term: u32) -> u32 { return select(term, min(term, (params.k - 1u) & ~3u), RAGGED_DEPTH); }

fn place_in_a(index: u32) -> vec2u { return quad_place(index, TILE_M, DEPTH, A_TRANSPOSED); }

fn fetch_a(tile: Tile, row: Row, first_term: u32, index: u32) -> vec4<Element> {
    return load_a(tile.batch, row, existing_terms(first_term + place_in_a(index).y));
}

fn terms_in_a(first_term: u32, index: u32) -> vec4<bool> {
    return lanes_before(first_term + place_in_a(index).y, params.k);
}

{% if B_BY_COLUMN -%}
// The right operand is loaded and staged as the left is, with a row for each column of the result.
fn place_in_b(index: u32) -> vec2u { return quad_place(index, TILE_N, DEPTH, false); }

fn fetch_b(tile: Tile, first_term: u32, index: u32) -> vec4<Element> {
    let at = vec2(tile.column, first_term) + place_in_b(index);
    return load_b(tile.batch, min(at.x, params.n - 1u), existing_terms(at.y));
}

fn terms_in_b(first_term: u32, index: u32) -> vec4<bool> {
    return lanes_before(first_term + place_in_b(index).y, params.k);
}
{% else -%}
fn place_in_b(index: u32) -> vec2u { return quad_place(index, DEPTH, TILE_N, B_TRANSPOSED); }

fn fetch_b(tile: Tile, first_term: u32, index: u32) -> vec4<Element> {
    let at = vec2(first_term, tile.column) + place_in_b(index);
    return load_b(tile.batch, existing_term(at.x), min(at.y, (params.n - 1u) & ~3u));
}

fn terms_in_b(first_term: u32, index: u32) -> vec4<bool> {
    return vec4(first_term + place_in_b(index).x < params.k);
}
{% endif %}

{% set quads = {"a": range(TILE_M * DEPTH // 4 // GROUP), "b": range(TILE_N * DEPTH // 4 // GROUP)} -%}
// The quads of a slab that one thread moves.
struct Share {
    {% for side in quads %}{% for quad in quads[side] -%}
    {{side}}{{quad}}: vec4<Element>,
    {% endfor %}{% endfor %}
    {% for quad in quads.a -%}
    row{{quad}}: Row,
    {% endfor %}
}

fn find_share(tile: Tile, thread: u32) -> Share {
    var share: Share;
    {% for quad in quads.a -%}
    share.row{{quad}} = find_row(min(tile.row + place_in_a(thread + {{quad}}u * GROUP).x, params.m - 1u));
    {% endfor %}
    return share;
}

// Starts to load a slab, if there is one. The branch matters: without it a compiler moves the loads down to
// their first use, where nothing hides their latency.
fn fetch(share: ptr<function, Share>, tile: Tile, first_term: u32, thread: u32) {
    if first_term < tile.end {
        {% for side in quads %}{% for quad in quads[side] -%}
        (*share).{{side}}{{quad}} = fetch_{{side}}(tile, {% if side == "a" %}(*share).row{{quad}}, {% endif %}first_term, thread + {{quad}}u * GROUP);
        {% endfor %}{% endfor %}
    }
}

fn stage(share: Share, first_term: u32, thread: u32) {
    {% for side in quads %}{% for quad in quads[side] -%}
    put_{{side}}(place_in_{{side}}(thread + {{quad}}u * GROUP), share.{{side}}{{quad}});
    {% endfor %}{% endfor %}
    // Terms past the edge must be zero in both operands, since anything else times zero could be NaN. They are
    // cleared once staged, because code that touches a quad on its way slows every slab.
    if CHECKS_DEPTH && first_term + DEPTH > params.k {
        {% for side in quads -%}
        for (var index = thread; index < {{quads[side] | length}}u * GROUP; index += GROUP) {
            let place = place_in_{{side}}(index);
            put_{{side}}(place, select(vec4<Element>(), get_{{side}}(place), terms_in_{{side}}(first_term, index)));
        }
        {% endfor %}
    }
}

// A whole tile is delivered without a branch, so that the loads of its epilogue overlap.
fn is_whole(tile: Tile) -> bool {
    return tile.row + TILE_M <= params.m && tile.column + TILE_N <= params.n;
}

fn deliver(tile: Tile, place: vec2u, quad: vec4<Sum>) {
    let at = vec2(tile.row, tile.column) + place;
    {% if SLICED -%}
    let row = (tile.slice * params.batches + tile.batch) * params.m + at.x;
    partial_sums[row * ((params.n + 3u) / 4u) + at.y / 4u] = quad;
    {% else -%}
    finish(tile.batch, at.x, at.y, quad);
    {% endif %}
}

fn deliver_if_inside(tile: Tile, place: vec2u, quad: vec4<Sum>) {
    if tile.row + place.x < params.m && tile.column + place.y < params.n {
        deliver(tile, place, quad);
    }
}
