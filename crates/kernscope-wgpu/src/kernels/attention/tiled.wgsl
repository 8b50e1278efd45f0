// Attention in `f32` arithmetic. Keys and values take turns in one slab of workgroup memory, and each is fetched
// while the other is multiplied.

// Odd pitches spread the quads of a column over the memory's banks.
const PITCH = DEPTH_QUADS | 1u;
const PITCH_WEIGHTS = TILE_K / 4u + 1u;

var<workgroup> slab_q: array<vec4f, TILE_Q * PITCH>;
var<workgroup> slab: array<vec4f, TILE_K * max(PITCH, WIDTH_QUADS)>;
var<workgroup> slab_weights: array<vec4f, TILE_Q * PITCH_WEIGHTS>;

{% set rows, quads = range(ROWS), range(QUADS) %}

fn stage_q(index: u32, quad: vec4f) {
    if index < TILE_Q * DEPTH_QUADS { slab_q[index / DEPTH_QUADS * PITCH + index % DEPTH_QUADS] = quad; }
}

// Keys are ordered by their lane in a quad, so that neighbouring threads read neighbouring rows.
fn stage_k(index: u32, quad: vec4f) {
    let key = index / DEPTH_QUADS;
    if key < TILE_K { slab[(key % 4u * ACROSS + key / 4u) * PITCH + index % DEPTH_QUADS] = quad; }
}

fn stage_v(index: u32, quad: vec4f) {
    if index < TILE_K * WIDTH_QUADS { slab[index] = quad; }
}

fn multiply_keys(tile: Tile) {
    scores = array<vec4f, ROWS>();
    for (var step = 0u; step < DEPTH_QUADS; step++) {
        {% for row in rows -%}
        let q{{row}} = slab_q[(tile.y + {{row}}u * DOWN) * PITCH + step];
        {% endfor %}{% for lane in range(4) -%}
        let k{{lane}} = slab[({{lane}}u * ACROSS + tile.x) * PITCH + step];
        {% endfor %}{% for term in range(4) %}{% for row in rows -%}
        scores[{{row}}] += q{{row}}[{{term}}] * vec4(k0[{{term}}], k1[{{term}}], k2[{{term}}], k3[{{term}}]);
        {% endfor %}{% endfor %}
    }
}

fn multiply_values(tile: Tile) {
    for (var step = 0u; step < TILE_K / 4u; step++) {
        {% for row in rows -%}
        let weights{{row}} = slab_weights[(tile.y + {{row}}u * DOWN) * PITCH_WEIGHTS + step];
        {% endfor %}{% for lane in range(4) %}{% for quad in quads -%}
        let v{{lane}}_{{quad}} = slab[(4u * step + {{lane}}u) * WIDTH_QUADS + tile.x + {{quad}}u * ACROSS];
        {% for row in rows -%}
        sums[{{row}}][{{quad}}] += weights{{row}}[{{lane}}] * v{{lane}}_{{quad}};
        {% endfor %}{% endfor %}{% endfor %}
    }
}

@compute @workgroup_size(GROUP)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = begin(workgroup, thread);
    {% for at in firsts.k -%}
    var k{{at}} = fetch_k(tile, 0u, thread + {{at}}u);
    {% endfor %}{% for at in firsts.q -%}
    stage_q(thread + {{at}}u, fetch_q(tile, tile.query, thread + {{at}}u));
    {% endfor %}

    for (var first_key = 0u; first_key < params.keys; first_key += TILE_K) {
        {% for at in firsts.k -%}
        stage_k(thread + {{at}}u, k{{at}});
        {% endfor %}{% for at in firsts.v -%}
        let v{{at}} = fetch_v(tile, first_key, thread + {{at}}u);
        {% endfor -%}
        workgroupBarrier();
        multiply_keys(tile);
        weigh(tile, first_key);
        workgroupBarrier();

        {% for at in firsts.v -%}
        stage_v(thread + {{at}}u, unless_past_end(first_key, thread + {{at}}u, v{{at}}));
        {% endfor %}{% for row in rows -%}
        slab_weights[(tile.y + {{row}}u * DOWN) * PITCH_WEIGHTS + tile.x] = scores[{{row}}];
        {% endfor -%}
        workgroupBarrier();
        if first_key + TILE_K < params.keys {
            {% for at in firsts.k -%}
            k{{at}} = fetch_k(tile, first_key + TILE_K, thread + {{at}}u);
            {% endfor %}
        }
        multiply_values(tile);
        workgroupBarrier();
    }
    end(tile);
}
