// Flash attention of `f16` on the GPU's matrix units, summed in `f32`. Each subgroup multiplies for 16 queries. A
// cooperative matrix has no elements to take a softmax of or to rescale, so the results of both matmuls come back to
// the threads' registers. They pass through `strip`, which holds one vec4 of each row for each of THREADS_X threads.
//
// Expects: `tiles.wgsl` with all that it expects, and `fetch_offsets`, which lists the vec4s of q, k and v that thread
// 0 fetches.

enable f16;
enable wgpu_cooperative_matrix;

alias BlockA = coop_mat16x16<f16, A>;
alias BlockB = coop_mat16x16<f16, B>;
alias Sums = coop_mat16x16<f32, C>;

// Row strides count vec4s. Rows are padded by 16 bytes, which keeps them aligned and spreads them over the memory's
// banks.
const ROW_STRIDE = HEAD_VEC4S + 2u;
const ROW_STRIDE_WEIGHTS = TILE_K / 4u + 2u;
const ROW_STRIDE_V = VALUE_VEC4S + 2u;
const ROW_STRIDE_STRIP = THREADS_X + 1u;

// This holds the queries at first. Then keys and weights take turns at its start, and the values follow them.
var<workgroup> shared_tile: array<vec4<f16>, max(TILE_Q * ROW_STRIDE, VALUES + TILE_K * ROW_STRIDE_V)>;
const VALUES = max(TILE_K * ROW_STRIDE, TILE_Q * ROW_STRIDE_WEIGHTS);
var<workgroup> strip: array<vec4f, TILE_Q * ROW_STRIDE_STRIP>;

{% set rows, head_blocks, key_blocks = range(ROWS), range(HEAD_VEC4S // 4), range(2) %}

fn stage(rows: u32, index: u32, vector: vec4<f16>) {
    if index < rows * HEAD_VEC4S { shared_tile[index / HEAD_VEC4S * ROW_STRIDE + index % HEAD_VEC4S] = vector; }
}

fn stage_v(index: u32, vector: vec4<f16>) {
    if index < TILE_K * VALUE_VEC4S { shared_tile[VALUES + index / VALUE_VEC4S * ROW_STRIDE_V + index % VALUE_VEC4S] = vector; }
}

fn from_strip(tile: Tile, row: u32) -> vec4f {
    return strip[(tile.y + row * THREADS_Y) * ROW_STRIDE_STRIP + tile.x];
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let tile = begin_tile(workgroup, thread);
    let top = 16u * subgroup;
    {% for name in ["k", "v"] %}{% for at in fetch_offsets[name] -%}
    var {{name}}{{at}} = fetch_{{name}}(tile, 0u, thread + {{at}}u);
    {% endfor %}{% endfor %}{% for at in fetch_offsets.q -%}
    stage(TILE_Q, thread + {{at}}u, fetch_q(tile, tile.query, thread + {{at}}u));
    {% endfor -%}
    workgroupBarrier();
    {% for block in head_blocks -%}
    let q{{block}} = coopLoadT<BlockA>(&shared_tile[top * ROW_STRIDE + {{4 * block}}u], ROW_STRIDE);
    {% endfor -%}
    workgroupBarrier();

    for (var first_key = 0u; first_key < params.keys; first_key += TILE_K) {
        {% for at in fetch_offsets.k -%}
        stage(TILE_K, thread + {{at}}u, k{{at}});
        {% endfor %}{% for at in fetch_offsets.v -%}
        stage_v(thread + {{at}}u, zero_past_end(first_key, thread + {{at}}u, v{{at}}));
        {% endfor -%}
        if first_key + TILE_K < params.keys {
            {% for name in ["k", "v"] %}{% for at in fetch_offsets[name] -%}
            {{name}}{{at}} = fetch_{{name}}(tile, first_key + TILE_K, thread + {{at}}u);
            {% endfor %}{% endfor %}
        }

        workgroupBarrier();
        // Loading the keys by columns transposes them.
        {% for half in range(2) -%}
        {
            var products = Sums();
            {% for block in head_blocks -%}
            products = coopMultiplyAdd(q{{block}}, coopLoad<BlockB>(&shared_tile[{{16 * half}}u * ROW_STRIDE + {{4 * block}}u], ROW_STRIDE), products);
            {% endfor -%}
            coopStoreT(products, &strip[top * ROW_STRIDE_STRIP + {{4 * half}}u], ROW_STRIDE_STRIP);
        }
        {% endfor -%}
        workgroupBarrier();
        {% for row in rows -%}
        scores[{{row}}] = from_strip(tile, {{row}}u);
        {% endfor %}

        weigh(tile, first_key);
        {% for row in rows -%}
        shared_tile[(tile.y + {{row}}u * THREADS_Y) * ROW_STRIDE_WEIGHTS + tile.x] = vec4<f16>(scores[{{row}}]);
        {% endfor %}

        {% for slot in range(VEC4S_PER_THREAD) -%}
        workgroupBarrier();
        {% if loop.first %}{% for block in key_blocks -%}
        let weights{{block}} = coopLoadT<BlockA>(&shared_tile[top * ROW_STRIDE_WEIGHTS + {{4 * block}}u], ROW_STRIDE_WEIGHTS);
        {% endfor %}{% endif %}{% for half in range(2) -%}
        {
            var products = Sums();
            {% for block in key_blocks -%}
            products = coopMultiplyAdd(weights{{block}}, coopLoadT<BlockB>(&shared_tile[VALUES + {{16 * block}}u * ROW_STRIDE_V + {{8 * slot + 4 * half}}u], ROW_STRIDE_V), products);
            {% endfor -%}
            coopStoreT(products, &strip[top * ROW_STRIDE_STRIP + {{4 * half}}u], ROW_STRIDE_STRIP);
        }
        {% endfor -%}
        workgroupBarrier();
        {% for row in rows -%}
        sums[{{row}}][{{slot}}] += from_strip(tile, {{row}}u);
        {% endfor %}{% endfor %}
    }
    end_tile(tile);
}
