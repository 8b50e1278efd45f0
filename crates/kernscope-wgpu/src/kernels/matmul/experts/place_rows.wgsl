// Gives each expert whole tiles, and lists its rows in them, in a workgroup for each expert. Their order within an expert
// varies from run to run, and changes no result.
//
// `order` starts with the expert of each tile, which is `params.experts` for a tile that is left over. The rows of each
// tile follow, with `params.rows` for a place that is left over.
//
// Expects: `choices.wgsl`, the buffers `counts` and `order`, and `params.{experts, rows, tiles, tile_rows}`.

var<workgroup> earlier_tiles: atomic<u32>;
var<workgroup> placed: atomic<u32>;

fn tiles_of(expert: u32) -> u32 {
    return (counts[expert] + params.tile_rows - 1u) / params.tile_rows;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let expert = workgroup_number(workgroup);
    if expert >= params.experts { return; }
    if thread == 0u {
        atomicStore(&earlier_tiles, 0u);
        atomicStore(&placed, 0u);
    }
    workgroupBarrier();
    for (var other = thread; other < expert; other += THREADS) {
        atomicAdd(&earlier_tiles, tiles_of(other));
    }
    workgroupBarrier();

    let first_tile = atomicLoad(&earlier_tiles);
    let own_tiles = tiles_of(expert);
    for (var tile = thread; tile < own_tiles; tile += THREADS) {
        order[first_tile + tile] = expert;
    }
    if expert == params.experts - 1u {
        for (var tile = first_tile + own_tiles + thread; tile < params.tiles; tile += THREADS) {
            order[tile] = params.experts;
        }
    }

    let first_place = params.tiles + first_tile * params.tile_rows;
    for (var row = thread; row < params.rows; row += THREADS) {
        if expert_of_row(row) == expert { order[first_place + atomicAdd(&placed, 1u)] = row; }
    }
    for (var place = counts[expert] + thread; place < own_tiles * params.tile_rows; place += THREADS) {
        order[first_place + place] = params.rows;
    }
}
