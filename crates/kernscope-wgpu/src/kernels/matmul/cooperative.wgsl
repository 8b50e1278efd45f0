// A product of `f16` on the GPU's matrix units, summed in `f32`. Each subgroup takes ROWS × COLUMNS blocks of
// 16 × 16. Operands pass through workgroup memory, which takes care of edges and strides, and so do the sums,
// since a cooperative matrix has no elements for an epilogue to work on.

enable f16;
enable wgpu_cooperative_matrix;
// Every branch around a cooperative operation goes the same way in a whole workgroup, which naga cannot see.
diagnostic(off, derivative_uniformity);

alias BlockA = coop_mat16x16<f16, A>;
alias BlockB = coop_mat16x16<f16, B>;

const ACROSS = TILE_N / 16u / COLUMNS;
const SUBGROUPS = TILE_M / 16u / ROWS * ACROSS;
// Pitches count quads. Rows are padded by 16 bytes, which keeps them aligned and spreads them over the memory's
// banks.
const PITCH_A = DEPTH / 4u + 2u;
const PITCH_B = {{"DEPTH" if B_BY_COLUMN else "TILE_N"}} / 4u + 2u;

var<workgroup> slab_a: array<vec4<f16>, TILE_M * PITCH_A>;
var<workgroup> slab_b: array<vec4<f16>, {{"TILE_N" if B_BY_COLUMN else "DEPTH"}} * PITCH_B>;
// One block of sums for each subgroup. More would let fewer workgroups share a compute unit.
var<workgroup> blocks: array<vec4f, SUBGROUPS * 64u>;

fn put_a(place: vec2u, quad: vec4<f16>) { slab_a[place.x * PITCH_A + place.y / 4u] = quad; }
fn put_b(place: vec2u, quad: vec4<f16>) { slab_b[place.x * PITCH_B + place.y / 4u] = quad; }
fn get_a(place: vec2u) -> vec4<f16> { return slab_a[place.x * PITCH_A + place.y / 4u]; }
fn get_b(place: vec2u) -> vec4<f16> { return slab_b[place.x * PITCH_B + place.y / 4u]; }

// The first row and column of a subgroup's part of the tile.
fn part(subgroup: u32) -> vec2u {
    return 16u * vec2(subgroup / ACROSS * ROWS, subgroup % ACROSS * COLUMNS);
}

// The place in the tile of a quad of `blocks`, while they hold the subgroups' blocks of this number.
fn place_of(block: u32, index: u32) -> vec2u {
    return part(index / 64u) + 16u * vec2(block / COLUMNS, block % COLUMNS) + quad_place(index % 64u, 16u, 16u, false);
}

fn deliver_blocks(tile: Tile, block: u32, thread: u32) {
    if is_whole(tile) {
        {% for first in range(0, TILE_M * TILE_N // 4 // ROWS // COLUMNS, GROUP) -%}
        deliver(tile, place_of(block, thread + {{first}}u), blocks[thread + {{first}}u]);
        {% endfor %}
    } else {
        for (var index = thread; index < SUBGROUPS * 64u; index += GROUP) {
            deliver_if_inside(tile, place_of(block, index), blocks[index]);
        }
    }
}

@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let tile = find_tile(workgroup);
    if tile.batch >= params.batches { return; }
    let top = part(subgroup).x;
    let left = part(subgroup).y;

    {% for row in range(ROWS) %}{% for column in range(COLUMNS) -%}
    var sum{{row}}_{{column}} = coop_mat16x16<f32, C>();
    {% endfor %}{% endfor %}
    var next = find_share(tile, thread);
    fetch(&next, tile, tile.start, thread);

    for (var first_term = tile.start; first_term < tile.end; first_term += DEPTH) {
        stage(next, first_term, thread);
        workgroupBarrier();
        fetch(&next, tile, first_term + DEPTH, thread);

        {% for term in range(0, DEPTH, 16) -%}
        {
            {% for row in range(ROWS) -%}
            let a{{row}} = coopLoadT<BlockA>(&slab_a[(top + {{16 * row}}u) * PITCH_A + {{term // 4}}u], PITCH_A);
            {% endfor %}
            {% for column in range(COLUMNS) %}{% if B_BY_COLUMN -%}
            let b{{column}} = coopLoad<BlockB>(&slab_b[(left + {{16 * column}}u) * PITCH_B + {{term // 4}}u], PITCH_B);
            {% else -%}
            let b{{column}} = coopLoadT<BlockB>(&slab_b[{{term}}u * PITCH_B + left / 4u + {{4 * column}}u], PITCH_B);
            {% endif %}{% for row in range(ROWS) -%}
            sum{{row}}_{{column}} = coopMultiplyAdd(a{{row}}, b{{column}}, sum{{row}}_{{column}});
            {% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    // A loop keeps the epilogue from being compiled once for each block.
    for (var block = 0u; block < ROWS * COLUMNS; block++) {
        switch block {
            {% for row in range(ROWS) %}{% for column in range(COLUMNS) -%}
            case {{row * COLUMNS + column}}u { coopStoreT(sum{{row}}_{{column}}, &blocks[subgroup * 64u], 4u); }
            {% endfor %}{% endfor -%}
            default {}
        }
        workgroupBarrier();
        deliver_blocks(tile, block, thread);
        workgroupBarrier();
    }
}
