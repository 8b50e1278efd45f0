// A matmul of `f16` on the GPU's matrix units, summed in `f32`. Each subgroup takes ROWS × COLUMNS blocks of 16 × 16.
// Operands pass through workgroup memory, which takes care of edges and strides. So do the sums, since a cooperative
// matrix has no elements for an epilogue to work on.
//
// Where the driver chooses the size of a subgroup, the workgroup has threads for SUBGROUPS of the largest size. Smaller
// ones are then more than SUBGROUPS, and those left over only move data.
//
// Expects: the macros of `matrix_blocks.wgsl`, `tiles.wgsl` with all that it expects, ROWS, COLUMNS,
// SUBGROUP_SIZE_VARIES, STAGED_K, which is the depth of the shared tiles, and with CODES `code_tiles.wgsl`.

enable f16;
enable wgpu_cooperative_matrix;
// Every branch around a cooperative operation goes the same way in a whole subgroup, which naga cannot see.
diagnostic(off, derivative_uniformity);

{{block_types()}}

const SUBGROUPS_X = TILE_N / 16u / COLUMNS;
const SUBGROUPS = TILE_M / 16u / ROWS * SUBGROUPS_X;
// Row strides count vec4s. Rows are padded by 16 bytes, which keeps them aligned and spreads them over the memory's
// banks.
const ROW_STRIDE_A = STAGED_K / 4u + 2u;
const ROW_STRIDE_B = {{"STAGED_K" if B_BY_COLUMN else "TILE_N"}} / 4u + 2u;

{{shared_tile("shared_a", "BlockA", "TILE_M", "ROW_STRIDE_A")}}
{{shared_tile("shared_b", "BlockB", "TILE_N" if B_BY_COLUMN else "STAGED_K", "ROW_STRIDE_B", by_column=B_BY_COLUMN)}}
// One block of sums for each subgroup. More would let fewer workgroups share a compute unit.
{{shared_tile("blocks", "Sums", "SUBGROUPS * 16u", "4u")}}

{% if not CODES -%}
fn put_a(place: vec2u, vector: vec4<f16>) { write_shared_a(place.x * ROW_STRIDE_A + place.y / 4u, vector); }
fn put_b(place: vec2u, vector: vec4<f16>) { write_shared_b(place.x * ROW_STRIDE_B + place.y / 4u, vector); }
fn get_a(place: vec2u) -> vec4<f16> { return read_shared_a(place.x * ROW_STRIDE_A + place.y / 4u); }
fn get_b(place: vec2u) -> vec4<f16> { return read_shared_b(place.x * ROW_STRIDE_B + place.y / 4u); }
{%- endif %}

// The first row and column of a subgroup's part of the tile.
fn part(subgroup: u32) -> vec2u {
    return 16u * vec2(subgroup / SUBGROUPS_X * ROWS, subgroup % SUBGROUPS_X * COLUMNS);
}

// The place in the tile of a vec4 of `blocks`, while that holds each subgroup's block in this row and column.
fn place_of(row: u32, column: u32, index: u32) -> vec2u {
    return part(index / 64u) + 16u * vec2(row, column) + vec4_place(index % 64u, 16u, 16u, false);
}

{#- A thread takes one vec4 of `blocks` from each of these on. -#}
{% set turns = range(0, TILE_M * TILE_N // 4 // ROWS // COLUMNS, WORKGROUP_SIZE) %}
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let tile = find_tile(workgroup);
    if tile.batch >= params.batches { return; }
    let multiplies = !SUBGROUP_SIZE_VARIES || subgroup < SUBGROUPS;
    let top = part(subgroup).x;
    let left = part(subgroup).y;

    {% for row in range(ROWS) %}{% for column in range(COLUMNS) -%}
    var sum{{row}}_{{column}} = Sums();
    {% endfor %}{% endfor %}
    var next = new_prefetch(tile, thread);
    fetch(&next, tile, tile.start, thread);

    for (var first_k = tile.start; first_k < tile.end; first_k += TILE_K) {
        stage(next, first_k, thread);
        workgroupBarrier();
        fetch(&next, tile, first_k + TILE_K, thread);

        {% for k in range(0, STAGED_K, 16) -%}
        if multiplies {
            {% for row in range(ROWS) -%}
            let a{{row}} = load_shared_a((top + {{16 * row}}u) * ROW_STRIDE_A + {{k // 4}}u);
            {% endfor %}
            {% for column in range(COLUMNS) %}{% if B_BY_COLUMN -%}
            let b{{column}} = load_shared_b((left + {{16 * column}}u) * ROW_STRIDE_B + {{k // 4}}u);
            {% else -%}
            let b{{column}} = load_shared_b({{k}}u * ROW_STRIDE_B + left / 4u + {{4 * column}}u);
            {% endif %}{% for row in range(ROWS) -%}
            sum{{row}}_{{column}} = multiply_add(a{{row}}, b{{column}}, sum{{row}}_{{column}});
            {% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    // The sums leave a row of blocks at a time. A loop keeps the epilogue from being compiled once for each row.
    for (var row = 0u; row < ROWS && tile.row + 16u * row < params.m; row++) {
        {% for column in range(COLUMNS) -%}
        if multiplies {
            switch row {
                {% for row in range(ROWS) -%}
                case {{row}}u { store_blocks(subgroup * 64u, sum{{row}}_{{column}}); }
                {% endfor -%}
                default {}
            }
        }
        workgroupBarrier();
        {% for first in turns -%}
        let place{{column}}_{{first}} = place_of(row, {{column}}u, thread + {{first}}u);
        let sums{{column}}_{{first}} = vec4<Sum>(read_blocks(thread + {{first}}u));
        var finished{{column}}_{{first}} = Finished();
        {% endfor -%}
        workgroupBarrier();
        {% endfor %}
        if loads_together(row) {
            {% for column in range(COLUMNS) %}{% for first in turns -%}
            finished{{column}}_{{first}} = finish(tile, place{{column}}_{{first}}, sums{{column}}_{{first}});
            {% endfor %}{% endfor %}
        }
        {% for column in range(COLUMNS) %}{% for first in turns -%}
        store_if_inside(tile, place{{column}}_{{first}}, finished{{column}}_{{first}});
        {% endfor %}{% endfor %}
    }
}
