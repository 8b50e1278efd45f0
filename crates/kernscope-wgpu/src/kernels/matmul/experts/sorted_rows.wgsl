// The rows of a tiled matmul, in the order that `place_rows.wgsl` has given them. What `tiles.wgsl` calls a row is a place
// in that order, and its batch is the expert.
//
// Expects: the buffer `order`, `load_rows(row, k)`, `store_y(row, column, vec4)`, with BIAS `load_bias(expert, column)`,
// and `params.{batches, rows, tiles}`.

alias Row = u32;
alias Results = vec4f;

// A tile that is left over gets a batch that does not exist, which ends its workgroup.
fn expert_of_tile(tile: u32) -> u32 {
    return select(params.batches, order[min(tile, params.tiles - 1u)], tile < params.tiles);
}

// A place that is left over repeats the last row, and is not stored.
fn find_row(place: u32) -> Row {
    return min(order[params.tiles + place], params.rows - 1u);
}

fn load_a(expert: u32, row: Row, k: u32) -> vec4<Element> {
    return load_rows(row, k);
}

fn apply_epilogue(expert: u32, place: u32, column: u32, sums: vec4f) -> Results {
    return sums{% if BIAS %} + load_bias(expert, column){% endif %};
}

fn store_results(expert: u32, place: u32, column: u32, results: Results) {
    let row = order[params.tiles + place];
    if row < params.rows { store_y(row, column, results); }
}
