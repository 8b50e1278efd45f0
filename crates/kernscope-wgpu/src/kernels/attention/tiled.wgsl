// Flash attention in `f32` arithmetic. Keys and values take turns in one shared tile of workgroup memory, and each is
// fetched while the other is multiplied.
//
// Expects: `tiles.wgsl` with all that it expects, `operand_scales.wgsl`, and `fetch_offsets`, which lists the vec4s of
// q, k and v that thread 0 fetches.

// Row strides count vec4s. Odd ones spread a column over the memory's banks.
const ROW_STRIDE = HEAD_VEC4S | 1u;
const ROW_STRIDE_WEIGHTS = TILE_K / 4u + 1u;

var<workgroup> shared_q: array<vec4f, TILE_Q * ROW_STRIDE>;
var<workgroup> shared_tile: array<vec4f, TILE_K * max(ROW_STRIDE, VALUE_VEC4S)>;
var<workgroup> shared_weights: array<vec4f, TILE_Q * ROW_STRIDE_WEIGHTS>;

{% set rows, vec4s = range(ROWS), range(VEC4S_PER_THREAD) %}

fn stage_q(index: u32, vector: vec4f) {
    if index < TILE_Q * HEAD_VEC4S { shared_q[index / HEAD_VEC4S * ROW_STRIDE + index % HEAD_VEC4S] = scale_q(vector); }
}

// Keys are ordered by their component in a vec4 of scores, so that neighbouring threads read neighbouring rows.
fn stage_k(index: u32, vector: vec4f) {
    let key = index / HEAD_VEC4S;
    if key < TILE_K { shared_tile[(key % 4u * THREADS_X + key / 4u) * ROW_STRIDE + index % HEAD_VEC4S] = scale_k(vector); }
}

fn stage_v(index: u32, vector: vec4f) {
    if index < TILE_K * VALUE_VEC4S { shared_tile[index] = vector; }
}

fn multiply_keys(tile: Tile) {
    scores = array<vec4f, ROWS>();
    for (var step = 0u; step < HEAD_VEC4S; step++) {
        {% for row in rows -%}
        let q{{row}} = shared_q[(tile.y + {{row}}u * THREADS_Y) * ROW_STRIDE + step];
        {% endfor %}{% for component in range(4) -%}
        let k{{component}} = shared_tile[({{component}}u * THREADS_X + tile.x) * ROW_STRIDE + step];
        {% endfor %}{% for inner in range(4) %}{% for row in rows -%}
        scores[{{row}}] += q{{row}}[{{inner}}] * vec4(k0[{{inner}}], k1[{{inner}}], k2[{{inner}}], k3[{{inner}}]);
        {% endfor %}{% endfor %}
    }
}

fn multiply_values(tile: Tile) {
    for (var step = 0u; step < TILE_K / 4u; step++) {
        {% for row in rows -%}
        let weights{{row}} = shared_weights[(tile.y + {{row}}u * THREADS_Y) * ROW_STRIDE_WEIGHTS + step];
        {% endfor %}{% for component in range(4) %}{% for slot in vec4s -%}
        let v{{component}}_{{slot}} = shared_tile[(4u * step + {{component}}u) * VALUE_VEC4S + tile.x + {{slot}}u * THREADS_X];
        {% for row in rows -%}
        sums[{{row}}][{{slot}}] += weights{{row}}[{{component}}] * v{{component}}_{{slot}};
        {% endfor %}{% endfor %}{% endfor %}
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = begin_tile(workgroup, thread);
    {% for at in fetch_offsets.k -%}
    var k{{at}} = fetch_k(tile, 0u, thread + {{at}}u);
    {% endfor %}{% for at in fetch_offsets.q -%}
    stage_q(thread + {{at}}u, fetch_q(tile, tile.query, thread + {{at}}u));
    {% endfor %}

    for (var first_key = 0u; first_key < params.keys; first_key += TILE_K) {
        {% for at in fetch_offsets.k -%}
        stage_k(thread + {{at}}u, k{{at}});
        {% endfor %}{% for at in fetch_offsets.v -%}
        let v{{at}} = fetch_v(tile, first_key, thread + {{at}}u);
        {% endfor -%}
        workgroupBarrier();
        multiply_keys(tile);
        weigh(tile, first_key);
        workgroupBarrier();

        {% for at in fetch_offsets.v -%}
        stage_v(thread + {{at}}u, zero_past_end(first_key, thread + {{at}}u, v{{at}}));
        {% endfor %}{% for row in rows -%}
        shared_weights[(tile.y + {{row}}u * THREADS_Y) * ROW_STRIDE_WEIGHTS + tile.x] = scores[{{row}}];
        {% endfor -%}
        workgroupBarrier();
        if first_key + TILE_K < params.keys {
            {% for at in fetch_offsets.k -%}
            k{{at}} = fetch_k(tile, first_key + TILE_K, thread + {{at}}u);
            {% endfor %}
        }
        multiply_values(tile);
        workgroupBarrier();
    }
    end_tile(tile);
}
