// Flash attention of `f16` on the GPU's matrix units, summed in `f32`. The workgroup shares its keys and values, and
// otherwise each subgroup works alone, on 16 queries and 16 keys at a time.
//
// A cooperative matrix has no elements to work on. So scores reach the threads through the subgroup's rows of `floats`,
// and weights go back through its rows of `halves`. There each thread has one vec4 in each of ROWS rows.
//
// The weighted sums stay in cooperative matrices, where rescaling them is slow. So weights are relative to a
// *reference* score, which moves up to the greatest only when that is more than MAX_LEAD above it.
//
// Where the driver chooses the size of a subgroup, the workgroup has threads for SUBGROUPS of the largest size, and rows
// are shared out as for the smallest. So either subgroups are left over, which only move keys and values, or lanes are,
// which repeat the work of others and write nothing.
//
// Expects: the macros of `matrix_blocks.wgsl`; `tiles.wgsl` with all that it expects; SUBGROUPS, MIN_SUBGROUP_SIZE and
// MAX_SUBGROUP_SIZE; and `fetch_offsets`, which lists the vec4s of k and v that thread 0 fetches.

enable f16;
enable wgpu_cooperative_matrix;
// Every branch around a cooperative operation goes the same way in a whole subgroup, which naga cannot see.
diagnostic(off, derivative_uniformity);

{{block_types()}}

// A weight is at most exp(MAX_LEAD), which must fit an `f16`.
const MAX_LEAD = 8.0;

const SUBGROUP_SIZE_VARIES = MIN_SUBGROUP_SIZE != MAX_SUBGROUP_SIZE;
// Four threads share a row of a block.
const ROWS = 64u / MIN_SUBGROUP_SIZE;
{% set rows = range(64 // MIN_SUBGROUP_SIZE) -%}
{% set head_blocks, value_blocks = range(HEAD_VEC4S // 4), range(VALUE_VEC4S // 4) %}
// Row strides count vec4s. The padding keeps rows aligned and spreads them over the memory's banks.
const ROW_STRIDE_K = HEAD_VEC4S + 2u;
const ROW_STRIDE_V = VALUE_VEC4S + 2u;
const ROW_STRIDE = 6u;

// Loading the keys by columns transposes them.
{{shared_tile("shared_k", "BlockB", "TILE_K", "ROW_STRIDE_K", by_column=true)}}
{{shared_tile("shared_v", "BlockB", "TILE_K", "ROW_STRIDE_V")}}
{{shared_tile("floats", "Sums", "TILE_Q", "ROW_STRIDE")}}
{{shared_tile("halves", "BlockA", "TILE_Q", "ROW_STRIDE")}}

// The thread's vec4 in a row, and its first row in the tile.
var<private> place: vec2u;
// Whether the thread is none of those left over.
var<private> owns_rows: bool;
// Every index of these is a constant once functions are inlined, so they live in registers.
var<private> scores: array<vec4f, ROWS>;
var<private> references: array<f32, ROWS>;
// Only the thread's own weights, until the end.
var<private> totals: array<f32, ROWS>;

fn stage_k(index: u32, vector: vec4<f16>) {
    if index < TILE_K * HEAD_VEC4S { write_shared_k(index / HEAD_VEC4S * ROW_STRIDE_K + index % HEAD_VEC4S, vector); }
}

fn stage_v(index: u32, vector: vec4<f16>) {
    if index < TILE_K * VALUE_VEC4S { write_shared_v(index / VALUE_VEC4S * ROW_STRIDE_V + index % VALUE_VEC4S, vector); }
}

// The thread's vec4 of one of its rows, in `floats` or `halves`.
fn own(row: u32) -> u32 {
    return (place.y + row) * ROW_STRIDE + place.x;
}

{% for combine in ["max", "add_f32"] -%}
// Combines a value among the threads that share a row.
fn row_{{combine}}(value: f32) -> f32 {
    let pair = {{combine}}(value, subgroupShuffleXor(value, 1u));
    return {{combine}}(pair, subgroupShuffleXor(pair, 2u));
}

{% endfor -%}
fn greatest(vector: vec4f) -> f32 {
    return max(max(vector.x, vector.y), max(vector.z, vector.w));
}

// Replaces the scores of the keys outside each row's range.
fn fill_outside_ranges(tile: Tile, key: u32, filling: f32) {
    {% for row in rows -%}
    scores[{{row}}] = select(vec4(filling), scores[{{row}}], in_range(key, key_range(tile.batch, tile.query + place.y + {{row}}u)));
    {% endfor %}
}

// Takes the scores from the dot products in `floats`.
fn read_scores(tile: Tile, key: u32) {
    {% for row in rows -%}
    scores[{{row}}] = read_floats(own({{row}}u));
    {% for component in range(4) -%}
    scores[{{row}}][{{component}}] = score(tile.batch, tile.query + place.y + {{row}}u, key + {{component}}u, scores[{{row}}][{{component}}]);
    {% endfor %}{% endfor %}
}

fn leads_too_far() -> bool {
    var lead = 0.0;
    {% for row in rows -%}
    lead = max(lead, greatest(scores[{{row}}]) - references[{{row}}]);
    {% endfor -%}
    return subgroupAny(lead > MAX_LEAD);
}

// Moves a row's reference and total to its greatest score, and returns the factor that its sums need.
fn raise_reference(row: u32) -> f32 {
    let reference = max(references[row], row_max(greatest(scores[row])));
    let rescale = exp(references[row] - reference);
    references[row] = reference;
    totals[row] *= rescale;
    return drop_nan(rescale);
}

// Adds a row's weights, which have replaced its scores, to its total, and puts them in `halves`.
fn write_weights(row: u32) {
    let weights = scores[row];
    totals[row] += (weights.x + weights.y) + (weights.z + weights.w);
    let kept = vec4(drop_nan(weights.x), drop_nan(weights.y), drop_nan(weights.z), drop_nan(weights.w));
    if owns_rows { write_halves(own(row), vec4<f16>(kept)); }
}

@compute @workgroup_size(SUBGROUPS * MAX_SUBGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup_id: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let tile = find_tile(workgroup);
    if !tile.stores { return; }
    {% if MIN_SUBGROUP_SIZE == MAX_SUBGROUP_SIZE -%}
    let subgroup = subgroup_id;
    place = vec2(thread % 4u, thread / 4u * ROWS);
    {% else -%}
    let subgroup = subgroup_id % SUBGROUPS;
    place = vec2(lane % 4u, 16u * subgroup + lane % MIN_SUBGROUP_SIZE / 4u * ROWS);
    {% endif -%}
    let has_queries = !SUBGROUP_SIZE_VARIES || subgroup_id < SUBGROUPS;
    owns_rows = !SUBGROUP_SIZE_VARIES || (has_queries && lane < MIN_SUBGROUP_SIZE);
    // Where the subgroup's block starts in `floats` and `halves`.
    let corner = 16u * subgroup * ROW_STRIDE;
    let top_range = key_range(tile.batch, tile.query + 16u * subgroup);
    let bottom_range = key_range(tile.batch, tile.query + 16u * subgroup + 15u);

    {% for name in ["k", "v"] %}{% for at in fetch_offsets[name] -%}
    var {{name}}{{at}} = fetch_{{name}}(tile, tile.keys.first, thread + {{at}}u);
    {% endfor %}{% endfor %}
    {% for block in head_blocks %}{% for row in rows -%}
    let query{{block}}_{{row}} = fetch_q(tile, tile.query + place.y + {{row}}u, {{4 * block}}u + place.x);
    {% endfor %}{% endfor %}
    {% for block in head_blocks %}{% for row in rows -%}
    if owns_rows { write_halves(own({{row}}u), query{{block}}_{{row}}); }
    {% endfor -%}
    {{subgroup_barrier()}}
    let q{{block}} = load_halves(corner);
    {{subgroup_barrier()}}
    {% endfor %}
    {% for block in value_blocks -%}
    var sums{{block}} = Sums();
    {% endfor %}{% for row in rows -%}
    references[{{row}}] = LOWEST;
    {% endfor %}

    for (var first_key = tile.keys.first; first_key < tile.keys.end; first_key += TILE_K) {
        {% for at in fetch_offsets.k -%}
        stage_k(thread + {{at}}u, k{{at}});
        {% endfor %}{% for at in fetch_offsets.v -%}
        stage_v(thread + {{at}}u, zero_past_end(tile, first_key, thread + {{at}}u, v{{at}}));
        {% endfor -%}
        workgroupBarrier();
        {% for name in ["k", "v"] %}{% for at in fetch_offsets[name] -%}
        {{name}}{{at}} = fetch_{{name}}(tile, first_key + TILE_K, thread + {{at}}u);
        {% endfor %}{% endfor %}

        for (var offset = 0u; offset < TILE_K; offset += 16u) {
            let block_key = first_key + offset;
            if !has_queries || block_key >= bottom_range.end { break; }
            let is_at_edge = block_key < bottom_range.first || block_key + 16u > top_range.end;
            let key = block_key + 4u * place.x;

            var products = Sums();
            {% for block in head_blocks -%}
            products = multiply_add(q{{block}}, load_shared_k(offset * ROW_STRIDE_K + {{4 * block}}u), products);
            {% endfor -%}
            store_floats(corner, products);
            {{subgroup_barrier()}}
            read_scores(tile, key);
            if is_at_edge { fill_outside_ranges(tile, key, LOWEST); }

            if leads_too_far() {
                {% for row in rows -%}
                let rescale{{row}} = raise_reference({{row}}u);
                {% endfor -%}
                // At the first keys the sums are still zero.
                if block_key > tile.keys.first {
                    {% for block in value_blocks -%}
                    {{subgroup_barrier()}}
                    store_floats(corner, sums{{block}});
                    {{subgroup_barrier()}}
                    {% for row in rows -%}
                    if owns_rows { write_floats(own({{row}}u), read_floats(own({{row}}u)) * rescale{{row}}); }
                    {% endfor -%}
                    {{subgroup_barrier()}}
                    sums{{block}} = load_floats(corner);
                    {% endfor %}
                }
            }

            {% for row in rows -%}
            scores[{{row}}] = exp(scores[{{row}}] - references[{{row}}]);
            {% endfor -%}
            if is_at_edge { fill_outside_ranges(tile, key, 0.0); }
            {% for row in rows -%}
            write_weights({{row}}u);
            {% endfor -%}
            {{subgroup_barrier()}}
            let weights = load_halves(corner);
            {% for block in value_blocks -%}
            sums{{block}} = multiply_add(weights, load_shared_v(offset * ROW_STRIDE_V + {{4 * block}}u), sums{{block}});
            {% endfor %}
        }
        workgroupBarrier();
    }

    if !has_queries { return; }
    {% for row in rows -%}
    let total{{row}} = row_add_f32(totals[{{row}}]);
    {% endfor %}{% for block in value_blocks -%}
    store_floats(corner, sums{{block}});
    {{subgroup_barrier()}}
    {% for row in rows -%}
    if owns_rows {
        store_output(tile.batch, tile.query + place.y + {{row}}u, {{16 * block}}u + 4u * place.x, read_floats(own({{row}}u)), total{{row}});
    }
    {% endfor -%}
    {{subgroup_barrier()}}
    {% endfor %}
}
