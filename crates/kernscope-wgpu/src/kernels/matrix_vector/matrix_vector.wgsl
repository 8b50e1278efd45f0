// A matmul of a few rows. A thread group sums one vec4 of columns for every row, and each member takes STEP values of k
// at a time.
//
// Expects: Step, `load_step`, `four_rows` and `column_scales` from `plain.wgsl`, `packed.wgsl` or, with CODES,
// `words.wgsl`, which has its own `add_products`. Also `load_a(batch, row, k)`,
// `store_with_epilogue(batch, row, column, vec4)`, `row.wgsl` with COMPUTES_ROW, ROWS, STEP, GROUP_SIZE, UNROLL,
// SUMMED_ROWS, GROUPS_SIDE_BY_SIDE, RAGGED_K if STEP does not divide K, and `params.{vec4s, k, n}`.

const GROUPS = THREADS / GROUP_SIZE;
// The distance between two members of a group. Neighbouring threads take either the next columns or the next k.
const MEMBER_STRIDE = select(1u, GROUPS, GROUPS_SIDE_BY_SIDE);
// For each row, the members that add up the sums of the others, before one adds up theirs.
const LEADERS = 1u << (countTrailingZeros(GROUP_SIZE) / 2u);

alias Sums = {% if CODES %}vec4i{% else %}vec4f{% endif %};

var<workgroup> partials: array<Sums, SUMMED_ROWS * THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let rank = thread / MEMBER_STRIDE % GROUP_SIZE;
    let group = workgroup_number(workgroup) * GROUPS + select(thread / GROUP_SIZE, thread % GROUPS, GROUPS_SIDE_BY_SIDE);
    // A group past the last vec4 repeats that vec4, to reach the same barriers, but stores nothing.
    let vec4_index = min(group, params.vec4s - 1u);
    let batch = vec4_index / ((params.n + 3u) / 4u);
    let column = vec4_index % ((params.n + 3u) / 4u) * 4u;

    {% if COMPUTES_ROW %}compute_row(thread);{% endif %}
    {% for row in range(ROWS) -%}
    var sum{{row}} = Sums();
    {% endfor %}
    for (var first = rank * STEP; first < params.k; first += UNROLL * GROUP_SIZE * STEP) {
        // A step past the end repeats the first.
        {% for turn in range(UNROLL) -%}
        let exists{{turn}} = first + {{turn}}u * GROUP_SIZE * STEP < params.k;
        let k{{turn}} = select(first, first + {{turn}}u * GROUP_SIZE * STEP, exists{{turn}});
        var step{{turn}}: Step;
        {% endfor -%}
        if loads_together(first) {
            {% for turn in range(UNROLL) -%}
            step{{turn}} = load_step(batch, k{{turn}}, column);
            {% endfor %}
        }
        {% for turn in range(UNROLL) -%}
        {
            {% for row in range(ROWS) -%}
            var step_sum{{row}} = Sums();
            {% endfor %}{% for at in range(0, STEP, 4) -%}
            let weights{{at}} = four_rows(step{{turn}}, {{at}}u);
            {% for row in range(ROWS) -%}
            step_sum{{row}} = add_products(step_sum{{row}}, batch, {{row}}u, k{{turn}} + {{at}}u, weights{{at}});
            {% endfor %}{% endfor %}{% for row in range(ROWS) -%}
            sum{{row}} += select(Sums(), step_sum{{row}} * column_scales(step{{turn}}), exists{{turn}});
            {% endfor %}
        }
        {% endfor %}
    }

    // The group adds up SUMMED_ROWS rows at a time, and its members store one each.
    let first_member = thread - rank * MEMBER_STRIDE;
    {% for first_row in range(0, ROWS, SUMMED_ROWS) -%}
    {
        const COUNT = min(SUMMED_ROWS, ROWS - {{first_row}}u);
        {% if first_row > 0 %}workgroupBarrier();{% endif %}
        {% for row in range(first_row, ROWS) if row < first_row + SUMMED_ROWS -%}
        partials[{{row - first_row}}u * THREADS + thread] = sum{{row}};
        {% endfor -%}
        workgroupBarrier();
        for (var task = rank; task < COUNT * LEADERS; task += GROUP_SIZE) {
            let leader = task % COUNT * THREADS + first_member + task / COUNT * MEMBER_STRIDE;
            partials[leader] = sum_of_partials(leader, GROUP_SIZE / LEADERS, LEADERS * MEMBER_STRIDE);
        }
        workgroupBarrier();
        for (var row = rank; row < COUNT && group == vec4_index; row += GROUP_SIZE) {
            let total = sum_of_partials(row * THREADS + first_member, LEADERS, MEMBER_STRIDE);
            store_with_epilogue(batch, {{first_row}}u + row, column, total);
        }
    }
    {% endfor %}
}

{% if not CODES -%}
// Adds the products of four values of a row, from `k` on, to the sums of four columns.
fn add_products(sums: vec4f, batch: u32, row: u32, k: u32, weights: mat4x4f) -> vec4f {
    // What lies past the last k may be NaN, so it is left out and not multiplied by zero.
    let exists = components_before(k, params.k) | vec4(!RAGGED_K);
    let a = load_a(batch, row, select(0u, k, exists.x));
    var added = sums;
    {% for component in range(4) -%}
    added = select(added, fma(weights[{{component}}], vec4(a[{{component}}]), added), exists[{{component}}]);
    {% endfor -%}
    return added;
}
{% endif %}
fn sum_of_partials(first: u32, count: u32, stride: u32) -> Sums {
    var sum = partials[first];
    for (var other = 1u; other < count; other++) { sum += partials[first + other * stride]; }
    return sum;
}
