// What both tiled attention kernels share. A workgroup takes TILE_Q queries, and goes TILE_K at a time through the keys
// that any of them sees.
//
// Expects: `online_softmax.wgsl`; `load_q`, `load_k` and `load_v` by batch, row and column; the type Element; TILE_Q,
// HEAD_SIZE; and HEAD_VEC4S and VALUE_VEC4S, the padded lengths of a key and a value.

// All threads of a workgroup have the same tile, so loops with barriers may depend on it.
struct Tile {
    batch: u32,
    query: u32,
    keys: KeyRange,
    // A workgroup past the end repeats the last matrix, to reach the same barriers, but must store nothing.
    stores: bool,
}

fn find_tile(workgroup: vec3u) -> Tile {
    let tiles = (params.queries + TILE_Q - 1u) / TILE_Q;
    let matrix = workgroup_number(workgroup) / tiles;
    let batch = min(matrix, params.batches - 1u);
    // The last queries start first, since in causal attention they take longest.
    let query = (tiles - 1u - workgroup_number(workgroup) % tiles) * TILE_Q;
    let keys = KeyRange(key_range(batch, query).first, key_range(batch, query + TILE_Q - 1u).end);
    return Tile(batch, query, keys, matrix < params.batches);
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
fn zero_past_end(tile: Tile, first: u32, index: u32, vector: vec4<Element>) -> vec4<Element> {
    return select(vec4<Element>(), vector, first + index / VALUE_VEC4S < tile.keys.end);
}
