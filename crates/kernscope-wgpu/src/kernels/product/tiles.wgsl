// A workgroup computes one TILE_M × TILE_N tile of a product, DEPTH terms at a time. These functions fetch its
// share of both operands, as quads along a row.

struct Tile {
    batch: u32,
    row: u32,
    column: u32,
}

fn find_tile(workgroup: vec3u) -> Tile {
    let across = (params.n + TILE_N - 1u) / TILE_N;
    let down = (params.m + TILE_M - 1u) / TILE_M;
    let number = workgroup_number(workgroup);
    return Tile(number / across / down, number / across % down * TILE_M, number % across * TILE_N);
}

// The row and the first column of the `index`th quad of a slab. Neighbouring threads take quads that are
// neighbours in memory, which for a transposed operand means down a column.
fn quad_place(index: u32, rows: u32, columns: u32, transposed: bool) -> vec2u {
    let quads = columns / 4u;
    return select(vec2(index / quads, index % quads * 4u), vec2(index % rows, index / rows * 4u), transposed);
}

fn place_in_a(index: u32) -> vec2u { return quad_place(index, TILE_M, DEPTH, A_TRANSPOSED); }
fn place_in_b(index: u32) -> vec2u { return quad_place(index, DEPTH, TILE_N, B_TRANSPOSED); }

// Rows and columns past the edge repeat the last ones, and their results are dropped. Terms past the edge must
// be zero in both operands, since anything else times zero could be NaN.
fn fetch_a(tile: Tile, first_term: u32, index: u32) -> vec4<Element> {
    let at = vec2(tile.row, first_term) + place_in_a(index);
    if RAGGED_DEPTH && at.y >= params.k { return vec4<Element>(); }
    let quad = load_a(tile.batch, min(at.x, params.m - 1u), at.y);
    return select(vec4<Element>(), quad, lanes_before(at.y, params.k) | vec4(!RAGGED_DEPTH));
}

fn fetch_b(tile: Tile, first_term: u32, index: u32) -> vec4<Element> {
    let at = vec2(first_term, tile.column) + place_in_b(index);
    if RAGGED_DEPTH && at.x >= params.k { return vec4<Element>(); }
    return load_b(tile.batch, at.x, min(at.y, (params.n - 1u) & ~3u));
}

// A prefetch is faster under this branch than done once too often: a compiler moves plain loads down to their
// first use, where nothing hides their latency.
fn has_next_slab(first_term: u32) -> bool {
    return first_term + DEPTH < params.k;
}

fn deliver(tile: Tile, row: u32, column: u32, quad: vec4<Sum>) {
    if tile.row + row < params.m && tile.column + column < params.n {
        finish(tile.batch, tile.row + row, tile.column + column, quad);
    }
}
