// A matrix product in registers. Each thread sums ROWS × COLUMNS quads of the tile. Slabs of both operands pass
// through workgroup memory, and the next slab is fetched while this one is multiplied. The loops are unrolled
// in the source because drivers keep only named values in registers.

const ACROSS = TILE_N / 4u / COLUMNS;
const DOWN = TILE_M / ROWS;
const STEPS = DEPTH / 4u;

// Where neighbouring threads would meet in a bank of the memory, a spare quad now and then spreads them.
const PITCH_A = STEPS + u32(A_TRANSPOSED || STEPS > 4u);
var<workgroup> slab_a: array<vec4<Sum>, TILE_M * PITCH_A>;
fn slot_a(place: vec2u) -> u32 { return place.x * PITCH_A + place.y / 4u; }

{% if B_BY_COLUMN -%}
const PITCH_B = 4u * STEPS + 1u;
var<workgroup> slab_b: array<vec4<Sum>, TILE_N / 4u * PITCH_B>;
fn slot_b(place: vec2u) -> u32 { return place.x * STEPS + place.x / 4u + place.y / 4u; }
{% else -%}
const PITCH_B = TILE_N / 4u + u32(B_TRANSPOSED);
var<workgroup> slab_b: array<vec4<Sum>, DEPTH * PITCH_B>;
fn slot_b(place: vec2u) -> u32 { return place.x * PITCH_B + place.y / 4u; }
{% endif %}

@compute @workgroup_size(GROUP)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = find_tile(workgroup);
    if tile.batch >= params.batches { return; }
    // 32 threads cover four rows of eight quads, so that each read of a slab serves several of them.
    let x = thread / 2u % 8u + thread / 32u % (ACROSS / 8u) * 8u;
    let y = thread % 2u + thread / 16u % 2u * 2u + thread / (4u * ACROSS) * 4u;

    {% for row in range(ROWS) %}{% for quad in range(COLUMNS) -%}
    var sum{{row}}_{{quad}} = vec4<Sum>();
    {% endfor %}{% endfor %}
    var next = find_share(tile, thread);
    fetch(&next, tile, tile.start, thread);

    for (var first_term = tile.start; first_term < tile.end; first_term += DEPTH) {
        stage(next, first_term, thread);
        workgroupBarrier();
        fetch(&next, tile, first_term + DEPTH, thread);

        {% for step in range(DEPTH // 4) -%}
        {
            {% for row in range(ROWS) -%}
            let a{{row}} = slab_a[(y + {{row}}u * DOWN) * PITCH_A + {{step}}u];
            {% endfor %}
            {% if B_BY_COLUMN %}{% for quad in range(COLUMNS) %}{% for lane in range(4) -%}
            let column{{quad}}_{{lane}} = slab_b[(x + {{quad}}u * ACROSS) * PITCH_B + {{lane}}u * STEPS + {{step}}u];
            {% endfor %}{% endfor %}{% endif %}
            {% for term in range(4) %}{% for quad in range(COLUMNS) %}{% if B_BY_COLUMN -%}
            let b{{term}}_{{quad}} = vec4({% for lane in range(4) %}column{{quad}}_{{lane}}[{{term}}], {% endfor %});
            {% else -%}
            let b{{term}}_{{quad}} = slab_b[{{4 * step + term}}u * PITCH_B + x + {{quad}}u * ACROSS];
            {% endif %}{% for row in range(ROWS) -%}
            sum{{row}}_{{quad}} += a{{row}}[{{term}}] * b{{term}}_{{quad}};
            {% endfor %}{% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    if is_whole(tile) {
        {% for row in range(ROWS) %}{% for quad in range(COLUMNS) -%}
        deliver(tile, vec2(y + {{row}}u * DOWN, 4u * (x + {{quad}}u * ACROSS)), sum{{row}}_{{quad}});
        {% endfor %}{% endfor %}
    } else {
        // A loop keeps the shader short, and so quick to compile.
        var sums = array({% for row in range(ROWS) %}{% for quad in range(COLUMNS) %}sum{{row}}_{{quad}}, {% endfor %}{% endfor %});
        for (var at = 0u; at < ROWS * COLUMNS && tile.row + y + at / COLUMNS * DOWN < params.m; at++) {
            deliver_if_inside(tile, vec2(y + at / COLUMNS * DOWN, 4u * (x + at % COLUMNS * ACROSS)), sums[at]);
        }
    }
}
