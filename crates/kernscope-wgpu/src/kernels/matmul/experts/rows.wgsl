// Multiplies each row by its own expert's weights. A thread group sums one vec4 of columns for one row, and each member
// takes STEP values of k at a time.
//
// Expects: `thread_groups.wgsl`, `choices.wgsl`, `load_a(row, k)`, `store_y(row, column, vec4)`, with PACKED
// `quantised.wgsl` and otherwise `load_b(expert, column, k)`, with BIAS `load_bias(expert, column)`, STEP, RAGGED_K if
// STEP does not divide K, and `params.{experts, n, k}`.

alias Partial = vec4f;

fn add_sums(a: Partial, b: Partial) -> Partial { return a + b; }

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let vec4s = (params.n + 3u) / 4u;
    let row = member.row / vec4s;
    let column = member.row % vec4s * 4u;
    let columns = min(column + vec4(0u, 1u, 2u, 3u), vec4(params.n - 1u));
    let expert = expert_of_row(row);
    let is_left_out = expert >= params.experts;

    var sums = vec4f();
    for (var k = member.rank * STEP; k < params.k && !is_left_out; k += GROUP_SIZE * STEP) {
        sums += step_sums(row, expert, columns, k);
    }
    sums = group_add_sums(member, sums);
    if member.rank == 0u && member.stores && !is_left_out {
        store_y(row, column, sums{% if BIAS %} + load_bias(expert, column){% endif %});
    }
}

{% if PACKED -%}
// The weights of a column in a step have one scale, so it multiplies their sum and not each of them.
fn step_sums(row: u32, expert: u32, columns: vec4u, k: u32) -> vec4f {
    var weights: array<PackedWeights, 4>;
    if loads_together(k) {
        {% for component in range(4) -%}
        weights[{{component}}] = load_packed(expert * params.n + columns[{{component}}], k);
        {% endfor %}
    }
    var sums = vec4f();
    {% for first in range(0, STEP, 4) -%}
    sums = add_products(sums, row, k + {{first}}u, mat4x4f({% for component in range(4) %}unpack_levels(weights[{{component}}], {{first}}u), {% endfor %}));
    {% endfor -%}
    return sums * vec4({% for component in range(4) %}weights[{{component}}].scale, {% endfor %});
}
{% else -%}
fn step_sums(row: u32, expert: u32, columns: vec4u, k: u32) -> vec4f {
    return add_products(vec4f(), row, k, mat4x4f({% for component in range(4) %}load_b(expert, columns[{{component}}], k), {% endfor %}));
}
{% endif %}

// Adds the products of four values of a row, from `k` on, with four weights of each of four columns.
fn add_products(sums: vec4f, row: u32, k: u32, weights: mat4x4f) -> vec4f {
    {% if RAGGED_K -%}
    // What lies past the last k may be NaN, so it is left out and not multiplied by zero.
    let exists = components_before(k, params.k);
    let a = load_a(row, select(0u, k, exists.x));
    {% else -%}
    let exists = vec4(true);
    let a = load_a(row, k);
    {% endif -%}
    let by_k = transpose(weights);
    var added = sums;
    {% for component in range(4) -%}
    added = select(added, fma(by_k[{{component}}], vec4(a[{{component}}]), added), exists[{{component}}]);
    {% endfor -%}
    return added;
}
