// Attention of `f16` on the GPU's matrix units, summed in `f32`. Each subgroup multiplies for 16 queries. A cooperative
// matrix has no elements to take a softmax of or to shrink, so both products come back to the threads' registers, through
// a strip of workgroup memory that holds one quad of each row for each thread across.

enable f16;
enable wgpu_cooperative_matrix;

alias BlockA = coop_mat16x16<f16, A>;
alias BlockB = coop_mat16x16<f16, B>;
alias Sums = coop_mat16x16<f32, C>;

// Pitches count quads. Rows are padded by 16 bytes, which keeps them aligned and spreads them over the memory's banks.
const PITCH = DEPTH_QUADS + 2u;
const PITCH_WEIGHTS = TILE_K / 4u + 2u;
const PITCH_V = WIDTH_QUADS + 2u;
const PITCH_STRIP = ACROSS + 1u;

// The queries at first. Then keys and weights take turns at its start, and the values follow them.
var<workgroup> slab: array<vec4<f16>, max(TILE_Q * PITCH, VALUES + TILE_K * PITCH_V)>;
const VALUES = max(TILE_K * PITCH, TILE_Q * PITCH_WEIGHTS);
var<workgroup> strip: array<vec4f, TILE_Q * PITCH_STRIP>;

{% set rows, depth_blocks, key_blocks = range(ROWS), range(DEPTH_QUADS // 4), range(2) %}

fn stage(rows: u32, index: u32, quad: vec4<f16>) {
    if index < rows * DEPTH_QUADS { slab[index / DEPTH_QUADS * PITCH + index % DEPTH_QUADS] = quad; }
}

fn stage_v(index: u32, quad: vec4<f16>) {
    if index < TILE_K * WIDTH_QUADS { slab[VALUES + index / WIDTH_QUADS * PITCH_V + index % WIDTH_QUADS] = quad; }
}

fn from_strip(tile: Tile, row: u32) -> vec4f {
    return strip[(tile.y + row * DOWN) * PITCH_STRIP + tile.x];
}

@compute @workgroup_size(GROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let tile = begin(workgroup, thread);
    let top = 16u * subgroup;
    {% for name in ["k", "v"] %}{% for at in firsts[name] -%}
    var {{name}}{{at}} = fetch_{{name}}(tile, 0u, thread + {{at}}u);
    {% endfor %}{% endfor %}{% for at in firsts.q -%}
    stage(TILE_Q, thread + {{at}}u, fetch_q(tile, tile.query, thread + {{at}}u));
    {% endfor -%}
    workgroupBarrier();
    {% for block in depth_blocks -%}
    let q{{block}} = coopLoadT<BlockA>(&slab[top * PITCH + {{4 * block}}u], PITCH);
    {% endfor -%}
    workgroupBarrier();

    for (var first_key = 0u; first_key < params.keys; first_key += TILE_K) {
        {% for at in firsts.k -%}
        stage(TILE_K, thread + {{at}}u, k{{at}});
        {% endfor %}{% for at in firsts.v -%}
        stage_v(thread + {{at}}u, unless_past_end(first_key, thread + {{at}}u, v{{at}}));
        {% endfor -%}
        if first_key + TILE_K < params.keys {
            {% for name in ["k", "v"] %}{% for at in firsts[name] -%}
            {{name}}{{at}} = fetch_{{name}}(tile, first_key + TILE_K, thread + {{at}}u);
            {% endfor %}{% endfor %}
        }

        workgroupBarrier();
        // Loading the keys by columns transposes them.
        {% for half in range(2) -%}
        {
            var products = Sums();
            {% for block in depth_blocks -%}
            products = coopMultiplyAdd(q{{block}}, coopLoad<BlockB>(&slab[{{16 * half}}u * PITCH + {{4 * block}}u], PITCH), products);
            {% endfor -%}
            coopStoreT(products, &strip[top * PITCH_STRIP + {{4 * half}}u], PITCH_STRIP);
        }
        {% endfor -%}
        workgroupBarrier();
        {% for row in rows -%}
        scores[{{row}}] = from_strip(tile, {{row}}u);
        {% endfor %}

        weigh(tile, first_key);
        {% for row in rows -%}
        slab[(tile.y + {{row}}u * DOWN) * PITCH_WEIGHTS + tile.x] = vec4<f16>(scores[{{row}}]);
        {% endfor %}

        {% for quad in range(QUADS) -%}
        workgroupBarrier();
        {% if loop.first %}{% for block in key_blocks -%}
        let weights{{block}} = coopLoadT<BlockA>(&slab[top * PITCH_WEIGHTS + {{4 * block}}u], PITCH_WEIGHTS);
        {% endfor %}{% endif %}{% for half in range(2) -%}
        {
            var products = Sums();
            {% for block in key_blocks -%}
            products = coopMultiplyAdd(weights{{block}}, coopLoadT<BlockB>(&slab[VALUES + {{16 * block}}u * PITCH_V + {{8 * quad + 4 * half}}u], PITCH_V), products);
            {% endfor -%}
            coopStoreT(products, &strip[top * PITCH_STRIP + {{4 * half}}u], PITCH_STRIP);
        }
        {% endfor -%}
        workgroupBarrier();
        {% for row in rows -%}
        sums[{{row}}][{{quad}}] += from_strip(tile, {{row}}u);
        {% endfor %}{% endfor %}
    }
    end(tile);
}
