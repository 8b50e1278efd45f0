// Copies a view that is dense down its columns. A thread turns a block of 4 × 4 in its registers, so that both its
// loads and its stores are quads, and neighbouring threads take a patch of blocks, so that both fill cache lines.

const BLOCKS = TILE / 4u;
// The width of that patch.
const ACROSS = 4u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let across = (params.columns + TILE - 1u) / TILE;
    let down = (params.rows + TILE - 1u) / TILE;
    let number = workgroup_number(workgroup);
    let batch = number / across / down;
    let row = number / across % down * TILE + 4u * (thread / ACROSS % BLOCKS);
    let column = number % across * TILE + 4u * (thread / ACROSS / BLOCKS * ACROSS + thread % ACROSS);
    if batch >= params.batches || row >= params.rows || column >= params.columns { return; }

    {% for step in range(4) -%}
    let quad{{step}} = load_x(batch, min(column + {{step}}u, params.columns - 1u), row);
    {% endfor %}
    {% for step in range(4) -%}
    if row + {{step}}u < params.rows {
        store_y(batch, row + {{step}}u, column, vec4(quad0[{{step}}], quad1[{{step}}], quad2[{{step}}], quad3[{{step}}]));
    }
    {% endfor %}
}
