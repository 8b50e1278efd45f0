// A product with so few rows or columns that a tile would be mostly empty, such as that of a convolution with
// small groups. Each thread sums one quad of ROWS rows, and nothing passes through workgroup memory.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let quads = (params.n + 3u) / 4u;
    let column = item % quads * 4u;
    let batch = item / quads % params.batches;
    let top = item / quads / params.batches * ROWS;

    {% for row in range(ROWS) -%}
    let row{{row}} = find_row(min(top + {{row}}u, params.m - 1u));
    var sum{{row}} = vec4<Sum>();
    {% endfor %}
    for (var term = 0u; term < params.k; term += 4u) {
        {% for row in range(ROWS) -%}
        let a{{row}} = load_a(batch, row{{row}}, term);
        {% endfor %}
        {% for lane in range(4) -%}
        if !RAGGED_TERMS || term + {{lane}}u < params.k {
            let quad = load_b(batch, term + {{lane}}u, column);
            {% for row in range(ROWS) -%}
            sum{{row}} += a{{row}}[{{lane}}] * quad;
            {% endfor %}
        }
        {% endfor %}
    }
    {% for row in range(ROWS) -%}
    if top + {{row}}u < params.m { finish(batch, top + {{row}}u, column, sum{{row}}); }
    {% endfor %}
}
