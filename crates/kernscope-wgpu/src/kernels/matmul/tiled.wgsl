// A matmul with its sums in registers. Each thread sums ROWS × COLUMNS vec4s of the tile. Both operands pass through
// shared tiles in workgroup memory, and the next ones are fetched while these are multiplied. The loops are unrolled in
// the source because drivers keep only named values in registers.
//
// Expects: `tiles.wgsl` with all that it expects, ROWS, COLUMNS, and with CODES `packed_dots.wgsl`.

const THREADS_X = TILE_N / 4u / COLUMNS;
const THREADS_Y = TILE_M / ROWS;

// Both shared tiles are stored with k outermost, so that a thread holds the factors of only one k at a time. An operand
// whose vec4s run along K is transposed as it is staged. A gap after every fourth k then spreads the threads over the
// memory's banks.
const GAP = 128u / TILE_K;
{% for side, LENGTH in [["a", "TILE_M"], ["b", "TILE_N"]] if side == "a" or B_BY_COLUMN -%}
var<workgroup> shared_{{side}}: array<Sum, TILE_K * {{LENGTH}} + TILE_K / 4u * GAP>;
fn start_in_{{side}}(k: u32) -> u32 { return k * {{LENGTH}} + k / 4u * GAP; }

fn put_{{side}}(place: vec2u, vector: vec4<Sum>) {
    let at = place.y / 4u * start_in_{{side}}(4u) + place.x;
    {% for component in range(4) %}shared_{{side}}[at + {{component}}u * {{LENGTH}}] = vector[{{component}}]; {% endfor %}
}

fn get_{{side}}(place: vec2u) -> vec4<Sum> {
    let at = place.y / 4u * start_in_{{side}}(4u) + place.x;
    return vec4({% for component in range(4) %}shared_{{side}}[at + {{component}}u * {{LENGTH}}], {% endfor %});
}
{% endfor %}

{% if not B_BY_COLUMN -%}
const ROW_STRIDE_B = TILE_N / 4u + u32(B_TRANSPOSED);
var<workgroup> shared_b: array<vec4<Sum>, TILE_K * ROW_STRIDE_B>;
fn put_b(place: vec2u, vector: vec4<Sum>) { shared_b[place.x * ROW_STRIDE_B + place.y / 4u] = vector; }
fn get_b(place: vec2u) -> vec4<Sum> { return shared_b[place.x * ROW_STRIDE_B + place.y / 4u]; }
{% endif %}

// A thread's rows come in runs of neighbours, whose factors a driver can read at once.
const RUN = min(ROWS, 4u);
fn row_of(y: u32, row: u32) -> u32 { return RUN * (y + row / RUN * THREADS_Y) + row % RUN; }

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = find_tile(workgroup);
    if tile.batch >= params.batches { return; }
    // 32 threads cover four runs of rows and eight vec4s, so that each read of a shared tile serves several of them.
    let x = thread / 2u % 8u + thread / 32u % (THREADS_X / 8u) * 8u;
    let y = thread % 2u + thread / 16u % 2u * 2u + thread / (4u * THREADS_X) * 4u;

    // The indices that the loop reads with are spelled out here, and come from no function. A browser clamps every
    // index that it cannot follow back to the thread's number, and clamped neighbours are no longer read at once.
    {% for row in range(ROWS) -%}
    let row{{row}} = RUN * (y + {{row}}u / RUN * THREADS_Y) + {{row}}u % RUN;
    {% for slot in range(COLUMNS) %}var sum{{row}}_{{slot}} = vec4<Sum>(); {% endfor %}
    {% endfor %}
    var next = new_prefetch(tile, thread);
    fetch(&next, tile, tile.start, thread);

    for (var first_k = tile.start; first_k < tile.end; first_k += TILE_K) {
        stage(next, first_k, thread);
        workgroupBarrier();
        fetch(&next, tile, first_k + TILE_K, thread);

        {% for k in range(TILE_K) -%}
        {
            let gaps = {{k // 4}}u * GAP;
            {% for row in range(ROWS) -%}
            let a{{row}} = shared_a[{{k}}u * TILE_M + gaps + row{{row}}];
            {% endfor %}{% for slot in range(COLUMNS) -%}
            {% if B_BY_COLUMN -%}
            let at{{slot}} = {{k}}u * TILE_N + gaps + 4u * (x + {{slot}}u * THREADS_X);
            let b{{slot}} = vec4({% for component in range(4) %}shared_b[at{{slot}} + {{component}}u], {% endfor %});
            {% else -%}
            let b{{slot}} = shared_b[{{k}}u * ROW_STRIDE_B + x + {{slot}}u * THREADS_X];
            {% endif -%}
            {% endfor %}{% for row in range(ROWS) %}{% for slot in range(COLUMNS) -%}
            sum{{row}}_{{slot}} += {% if CODES %}packed_dots(a{{row}}, b{{slot}}){% else %}a{{row}} * b{{slot}}{% endif %};
            {% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    if tile.row + TILE_M <= params.m && tile.column + TILE_N <= params.n {
        {% for first in range(0, ROWS, 4) -%}
        {% set rows = range(first, [first + 4, ROWS] | min) -%}
        {
            {% for row in rows %}{% for slot in range(COLUMNS) -%}
            let place{{row}}_{{slot}} = vec2(row_of(y, {{row}}u), 4u * (x + {{slot}}u * THREADS_X));
            var finished{{row}}_{{slot}} = Finished();
            {% endfor %}{% endfor -%}
            if loads_together({{first + 1}}u) {
                {% for row in rows %}{% for slot in range(COLUMNS) -%}
                finished{{row}}_{{slot}} = finish(tile, place{{row}}_{{slot}}, sum{{row}}_{{slot}});
                {% endfor %}{% endfor %}
            }
            {% for row in rows %}{% for slot in range(COLUMNS) -%}
            store_finished(tile, place{{row}}_{{slot}}, finished{{row}}_{{slot}});
            {% endfor %}{% endfor %}
        }
        {% endfor %}
    } else {
        // A loop keeps the shader short, and so quick to compile.
        var sums = array({% for row in range(ROWS) %}{% for slot in range(COLUMNS) %}sum{{row}}_{{slot}}, {% endfor %}{% endfor %});
        for (var at = 0u; at < ROWS * COLUMNS && tile.row + row_of(y, at / COLUMNS) < params.m; at++) {
            let place = vec2(row_of(y, at / COLUMNS), 4u * (x + at % COLUMNS * THREADS_X));
            store_if_inside(tile, place, finish(tile, place, sums[at]));
        }
    }
}
