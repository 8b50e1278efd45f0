// Copies a view that is dense down its columns. A thread transposes a block of 4 × 4 in its registers, so that both its
// loads and its stores are vec4s. Neighbouring threads take a patch of such blocks, so that both fill cache lines.
//
// Expects: `load_x(batch, column, row)`, `store_y(batch, row, column, vec4)`, TILE, and `params.{batches, rows,
// columns}`.

const BLOCKS = TILE / 4u;
// In blocks.
const PATCH_WIDTH = 4u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let across = (params.columns + TILE - 1u) / TILE;
    let down = (params.rows + TILE - 1u) / TILE;
    let number = workgroup_number(workgroup);
    let batch = number / across / down;
    let row = number / across % down * TILE + 4u * (thread / PATCH_WIDTH % BLOCKS);
    let column = number % across * TILE + 4u * (thread / PATCH_WIDTH / BLOCKS * PATCH_WIDTH + thread % PATCH_WIDTH);
    if batch >= params.batches || row >= params.rows || column >= params.columns { return; }

    {% for step in range(4) -%}
    let vector{{step}} = load_x(batch, min(column + {{step}}u, params.columns - 1u), row);
    {% endfor %}
    {% for step in range(4) -%}
    if row + {{step}}u < params.rows {
        store_y(batch, row + {{step}}u, column, vec4(vector0[{{step}}], vector1[{{step}}], vector2[{{step}}], vector3[{{step}}]));
    }
    {% endfor %}
}
