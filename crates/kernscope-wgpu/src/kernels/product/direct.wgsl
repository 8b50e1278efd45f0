// A product with so few rows that a tile would be mostly empty, such as a depthwise convolution. Each thread
// sums one quad of every row, and nothing passes through workgroup memory.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let quads = (params.n + 3u) / 4u;
    let batch = item / quads;
    let column = item % quads * 4u;

    {% for row in range(ROWS) -%}
    var sum{{row}} = vec4<Sum>();
    {% endfor %}
    for (var term = 0u; term < params.k; term += 4u) {
        {% for row in range(ROWS) -%}
        let a{{row}} = load_a(batch, {{row}}u, term);
        {% endfor %}
        for (var lane = 0u; lane < 4u; lane++) {
            if term + lane >= params.k { break; }
            let quad = load_b(batch, term + lane, column);
            {% for row in range(ROWS) -%}
            sum{{row}} += a{{row}}[lane] * quad;
            {% endfor %}
        }
    }
    {% for row in range(ROWS) -%}
    finish(batch, {{row}}u, column, sum{{row}});
    {% endfor %}
}
