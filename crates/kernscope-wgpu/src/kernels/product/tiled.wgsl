// A matrix product in registers. Each thread sums ROWS × QUADS quads of the tile. Slabs of both operands pass
// through workgroup memory, and the next slab is fetched while this one is multiplied. The loops are unrolled
// in the source because drivers keep only named values in registers.

const ACROSS = TILE_N / 4u / QUADS;
const DOWN = TILE_M / ROWS;
const GROUP = ACROSS * DOWN;
// An odd pitch spreads the quads of a column over the memory's banks.
const PITCH_A = DEPTH / 4u + u32(A_TRANSPOSED);
const PITCH_B = TILE_N / 4u + u32(B_TRANSPOSED);

var<workgroup> slab_a: array<vec4<Sum>, TILE_M * PITCH_A>;
var<workgroup> slab_b: array<vec4<Sum>, DEPTH * PITCH_B>;

{% set group = (TILE_N // 4 // QUADS) * (TILE_M // ROWS) %}
{% set fetches = {"a": range(TILE_M * DEPTH // 4 // group), "b": range(DEPTH * TILE_N // 4 // group)} %}

@compute @workgroup_size(GROUP)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = find_tile(workgroup);
    if tile.batch >= params.batches { return; }
    // A thread's rows and quads are spread out, so that neighbouring threads read neighbouring memory.
    let x = thread % ACROSS;
    let y = thread / ACROSS;

    {% for row in range(ROWS) %}{% for quad in range(QUADS) -%}
    var sum{{row}}_{{quad}} = vec4<Sum>();
    {% endfor %}{% endfor %}
    {% for side in fetches %}{% for fetch in fetches[side] -%}
    var next_{{side}}{{fetch}} = fetch_{{side}}(tile, 0u, thread + {{fetch}}u * GROUP);
    {% endfor %}{% endfor %}

    for (var first_term = 0u; first_term < params.k; first_term += DEPTH) {
        {% for side in fetches %}{% for fetch in fetches[side] -%}
        let at_{{side}}{{fetch}} = place_in_{{side}}(thread + {{fetch}}u * GROUP);
        slab_{{side}}[at_{{side}}{{fetch}}.x * PITCH_{{side | upper}} + at_{{side}}{{fetch}}.y / 4u] = next_{{side}}{{fetch}};
        {% endfor %}{% endfor %}
        workgroupBarrier();
        if has_next_slab(first_term) {
            {% for side in fetches %}{% for fetch in fetches[side] -%}
            next_{{side}}{{fetch}} = fetch_{{side}}(tile, first_term + DEPTH, thread + {{fetch}}u * GROUP);
            {% endfor %}{% endfor %}
        }

        {% for step in range(DEPTH // 4) -%}
        {
            {% for row in range(ROWS) -%}
            let a{{row}} = slab_a[(y + {{row}}u * DOWN) * PITCH_A + {{step}}u];
            {% endfor %}
            {% for term in range(4) %}{% for quad in range(QUADS) -%}
            let b{{term}}_{{quad}} = slab_b[{{4 * step + term}}u * PITCH_B + x + {{quad}}u * ACROSS];
            {% for row in range(ROWS) -%}
            sum{{row}}_{{quad}} += a{{row}}[{{term}}] * b{{term}}_{{quad}};
            {% endfor %}{% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    {% for row in range(ROWS) %}{% for quad in range(QUADS) -%}
    deliver(tile, y + {{row}}u * DOWN, 4u * (x + {{quad}}u * ACROSS), sum{{row}}_{{quad}});
    {% endfor %}{% endfor %}
}
