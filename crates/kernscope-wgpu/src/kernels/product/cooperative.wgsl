// A product of `f16` on the GPU's matrix units, summed in `f32`. Four subgroups each take a quarter of the tile
// as ROWS × COLUMNS blocks of 16 × 16. Operands pass through workgroup memory, which takes care of edges and
// strides, and so do the sums, since a cooperative matrix has no elements for an epilogue to work on.

enable f16;
enable wgpu_cooperative_matrix;

alias BlockA = coop_mat16x16<f16, A>;
alias BlockB = coop_mat16x16<f16, B>;

const GROUP = 4u * SUBGROUP;
// Pitches of slabs count quads. Rows are padded by 16 bytes, which keeps them aligned and spreads them over the
// memory's banks.
const PITCH_A = DEPTH / 4u + 2u;
const PITCH_B = TILE_N / 4u + 2u;
const PITCH_STRIP = STRIP_WIDTH + 4u;

var<workgroup> slab_a: array<vec4<f16>, TILE_M * PITCH_A>;
var<workgroup> slab_b: array<vec4<f16>, DEPTH * PITCH_B>;
// A few neighbouring blocks for each subgroup.
var<workgroup> strips: array<f32, 4u * 16u * PITCH_STRIP>;

{% set rows, columns = range(TILE_M // 32), range(TILE_N // 32) %}
{% set fetches = {"a": range(TILE_M * DEPTH // 16 // SUBGROUP), "b": range(DEPTH * TILE_N // 16 // SUBGROUP)} %}

{% for side in fetches -%}
fn stage_{{side}}(index: u32, quad: vec4<f16>) {
    let place = place_in_{{side}}(index);
    slab_{{side}}[place.x * PITCH_{{side | upper}} + place.y / 4u] = quad;
}
{% endfor %}

// The first row and column of a subgroup's part of the tile.
fn quarter(subgroup: u32) -> vec2u {
    return vec2(subgroup / 2u * (TILE_M / 2u), subgroup % 2u * (TILE_N / 2u));
}

fn deliver_strips(tile: Tile, corner: vec2u, thread: u32) {
    for (var index = thread; index < 16u * STRIP_WIDTH; index += GROUP) {
        let place = quad_place(index, 4u * 16u, STRIP_WIDTH, false);
        let owner = place.x / 16u;
        let at = place.x * PITCH_STRIP + place.y;
        let quad = vec4(strips[at], strips[at + 1u], strips[at + 2u], strips[at + 3u]);
        let start = quarter(owner) + corner;
        deliver(tile, start.x + place.x % 16u, start.y + place.y, quad);
    }
}

@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    // A workgroup past the end may not return early, so it repeats the last matrix and delivers nothing.
    var tile = find_tile(workgroup);
    let delivers = tile.batch < params.batches;
    tile.batch = min(tile.batch, params.batches - 1u);
    let top = quarter(subgroup).x;
    let left = quarter(subgroup).y;

    {% for row in rows %}{% for column in columns -%}
    var sum{{row}}_{{column}} = coop_mat16x16<f32, C>();
    {% endfor %}{% endfor %}
    {% for side in fetches %}{% for fetch in fetches[side] -%}
    var next_{{side}}{{fetch}} = fetch_{{side}}(tile, 0u, thread + {{fetch}}u * GROUP);
    {% endfor %}{% endfor %}

    for (var first_term = 0u; first_term < params.k; first_term += DEPTH) {
        {% for side in fetches %}{% for fetch in fetches[side] -%}
        stage_{{side}}(thread + {{fetch}}u * GROUP, next_{{side}}{{fetch}});
        {% endfor %}{% endfor %}
        workgroupBarrier();
        if has_next_slab(first_term) {
            {% for side in fetches %}{% for fetch in fetches[side] -%}
            next_{{side}}{{fetch}} = fetch_{{side}}(tile, first_term + DEPTH, thread + {{fetch}}u * GROUP);
            {% endfor %}{% endfor %}
        }

        {% for term in range(0, DEPTH, 16) -%}
        {
            {% for row in rows -%}
            let a{{row}} = coopLoadT<BlockA>(&slab_a[(top + {{16 * row}}u) * PITCH_A + {{term // 4}}u], PITCH_A);
            {% endfor %}
            {% for column in columns -%}
            let b{{column}} = coopLoadT<BlockB>(&slab_b[{{term}}u * PITCH_B + left / 4u + {{4 * column}}u], PITCH_B);
            {% for row in rows -%}
            sum{{row}}_{{column}} = coopMultiplyAdd(a{{row}}, b{{column}}, sum{{row}}_{{column}});
            {% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    {% for row in rows %}{% for strip in columns | batch(STRIP_WIDTH // 16) %}{% for column in strip -%}
    coopStoreT(sum{{row}}_{{column}}, &strips[subgroup * 16u * PITCH_STRIP + {{16 * (column - strip[0])}}u], PITCH_STRIP);
    {% endfor -%}
    workgroupBarrier();
    if delivers { deliver_strips(tile, vec2({{16 * row}}u, {{16 * strip[0]}}u), thread); }
    workgroupBarrier();
    {% endfor %}{% endfor %}
}
