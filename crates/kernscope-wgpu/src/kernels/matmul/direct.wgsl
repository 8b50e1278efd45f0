// A matmul with so few rows or columns that a tile would be mostly empty, such as that of a convolution with small
// groups. Each thread sums one vec4 of ROWS rows, and nothing passes through workgroup memory.
//
// Expects: the problem's `find_row`, `load_a`, `load_b`, `store_with_epilogue`, the types Sum and Sum4, and
// `params.{batches, m, n, k}`; ROWS, RAGGED_K if 4 does not divide K, PAIRS if elements are pairs of words, and
// `params.threads`.

fn multiply_add(sums: Sum4, factor: Sum, vector: Sum4) -> Sum4 {
    {% if PAIRS -%}
    return Sum4({% for at in range(4) %}pair_sum(sums[{{at}}], pair_product(factor, vector[{{at}}])), {% endfor %});
    {%- else -%}
    return sums + factor * vector;
    {%- endif %}
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let vec4s = (params.n + 3u) / 4u;
    let column = item % vec4s * 4u;
    let batch = item / vec4s % params.batches;
    let top = item / vec4s / params.batches * ROWS;

    {% for row in range(ROWS) -%}
    let row{{row}} = find_row(min(top + {{row}}u, params.m - 1u));
    var sum{{row}} = Sum4();
    {% endfor %}
    for (var k = 0u; k < params.k; k += 4u) {
        {% for row in range(ROWS) -%}
        let a{{row}} = load_a(batch, row{{row}}, k);
        {% endfor %}
        {% for component in range(4) -%}
        if !RAGGED_K || k + {{component}}u < params.k {
            let vector = load_b(batch, k + {{component}}u, column);
            {% for row in range(ROWS) -%}
            sum{{row}} = multiply_add(sum{{row}}, a{{row}}[{{component}}], vector);
            {% endfor %}
        }
        {% endfor %}
    }
    {% for row in range(ROWS) -%}
    if top + {{row}}u < params.m { store_with_epilogue(batch, top + {{row}}u, column, sum{{row}}); }
    {% endfor %}
}
