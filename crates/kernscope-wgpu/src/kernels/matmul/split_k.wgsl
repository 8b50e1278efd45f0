// The second stage of a split-K matmul: adds up the partial sums. Their order is fixed, so results repeat exactly.
//
// Expects: the buffer `partial_sums`, the problem's `store_with_epilogue`, the type Sum, and `params.{threads, splits,
// m, n}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }

    var sum = vec4<Sum>();
    // Four loads at a time overlap their latency.
    for (var split = 0u; split < params.splits; split += 4u) {
        var parts: array<vec4<Sum>, 4>;
        if loads_together(split) {
            {% for next in range(4) -%}
            parts[{{next}}] = partial_sums[min(split + {{next}}u, params.splits - 1u) * params.threads + item];
            {% endfor %}
        }
        {% for next in range(4) -%}
        sum += select(vec4<Sum>(), parts[{{next}}], split + {{next}}u < params.splits);
        {% endfor %}
    }
    let vec4s = (params.n + 3u) / 4u;
    store_with_epilogue(item / vec4s / params.m, item / vec4s % params.m, item % vec4s * 4u, sum);
}
