// A matrix product in registers. Each thread sums ROWS × COLUMNS quads of the tile. Slabs of both operands pass
// through workgroup memory, and the next slab is fetched while this one is multiplied. The loops are unrolled
// in the source because drivers keep only named values in registers.

const ACROSS = TILE_N / 4u / COLUMNS;
const DOWN = TILE_M / ROWS;

// Both slabs are stored term by term, so that a thread holds the factors of only one term at a time. An operand
// whose quads run along the terms is turned as it is staged. A gap after every fourth term then spreads the
// threads over the memory's banks.
const GAP = 128u / DEPTH;
{% for side, LENGTH in [["a", "TILE_M"], ["b", "TILE_N"]] if side == "a" or B_BY_COLUMN -%}
var<workgroup> slab_{{side}}: array<Sum, DEPTH * {{LENGTH}} + DEPTH / 4u * GAP>;
fn start_in_{{side}}(term: u32) -> u32 { return term * {{LENGTH}} + term / 4u * GAP; }

fn put_{{side}}(place: vec2u, quad: vec4<Sum>) {
    let at = place.y / 4u * start_in_{{side}}(4u) + place.x;
    {% for lane in range(4) %}slab_{{side}}[at + {{lane}}u * {{LENGTH}}] = quad[{{lane}}]; {% endfor %}
}

fn get_{{side}}(place: vec2u) -> vec4<Sum> {
    let at = place.y / 4u * start_in_{{side}}(4u) + place.x;
    return vec4({% for lane in range(4) %}slab_{{side}}[at + {{lane}}u * {{LENGTH}}], {% endfor %});
}
{% endfor %}

{% if B_BY_COLUMN -%}
fn factors_b(term: u32, quad: u32) -> vec4<Sum> {
    return vec4({% for lane in range(4) %}slab_b[start_in_b(term) + 4u * quad + {{lane}}u], {% endfor %});
}
{% else -%}
const PITCH_B = TILE_N / 4u + u32(B_TRANSPOSED);
var<workgroup> slab_b: array<vec4<Sum>, DEPTH * PITCH_B>;
fn put_b(place: vec2u, quad: vec4<Sum>) { slab_b[place.x * PITCH_B + place.y / 4u] = quad; }
fn get_b(place: vec2u) -> vec4<Sum> { return slab_b[place.x * PITCH_B + place.y / 4u]; }
fn factors_b(term: u32, quad: u32) -> vec4<Sum> { return slab_b[term * PITCH_B + quad]; }
{% endif %}

// A thread's rows come in runs of neighbours, whose factors a driver can read at once.
const RUN = min(ROWS, 4u);
fn row_of(y: u32, row: u32) -> u32 { return RUN * (y + row / RUN * DOWN) + row % RUN; }

@compute @workgroup_size(GROUP)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = find_tile(workgroup);
    if tile.batch >= params.batches { return; }
    // 32 threads cover four runs of rows and eight quads, so that each read of a slab serves several of them.
    let x = thread / 2u % 8u + thread / 32u % (ACROSS / 8u) * 8u;
    let y = thread % 2u + thread / 16u % 2u * 2u + thread / (4u * ACROSS) * 4u;

    {% for row in range(ROWS) -%}
    let row{{row}} = row_of(y, {{row}}u);
    {% for quad in range(COLUMNS) %}var sum{{row}}_{{quad}} = vec4<Sum>(); {% endfor %}
    {% endfor %}
    var next = find_share(tile, thread);
    fetch(&next, tile, tile.start, thread);

    for (var first_term = tile.start; first_term < tile.end; first_term += DEPTH) {
        stage(next, first_term, thread);
        workgroupBarrier();
        fetch(&next, tile, first_term + DEPTH, thread);

        {% for term in range(DEPTH) -%}
        {
            let start = start_in_a({{term}}u);
            {% for row in range(ROWS) -%}
            let a{{row}} = slab_a[start + row{{row}}];
            {% endfor %}{% for quad in range(COLUMNS) -%}
            let b{{quad}} = factors_b({{term}}u, x + {{quad}}u * ACROSS);
            {% endfor %}{% for row in range(ROWS) %}{% for quad in range(COLUMNS) -%}
            sum{{row}}_{{quad}} += a{{row}} * b{{quad}};
            {% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    if is_whole(tile) {
        {% for row in range(ROWS) %}{% for quad in range(COLUMNS) -%}
        deliver(tile, vec2(row_of(y, {{row}}u), 4u * (x + {{quad}}u * ACROSS)), sum{{row}}_{{quad}});
        {% endfor %}{% endfor %}
    } else {
        // A loop keeps the shader short, and so quick to compile.
        var sums = array({% for row in range(ROWS) %}{% for quad in range(COLUMNS) %}sum{{row}}_{{quad}}, {% endfor %}{% endfor %});
        for (var at = 0u; at < ROWS * COLUMNS && tile.row + row_of(y, at / COLUMNS) < params.m; at++) {
            deliver_if_inside(tile, vec2(row_of(y, at / COLUMNS), 4u * (x + at % COLUMNS * ACROSS)), sums[at]);
        }
    }
}
