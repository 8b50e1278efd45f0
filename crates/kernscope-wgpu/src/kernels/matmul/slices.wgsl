// Ends a product whose terms were summed in slices. The order of the sum is fixed, so results repeat exactly.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }

    var sum = vec4<Sum>();
    // Four loads at a time overlap their latency.
    for (var slice = 0u; slice < params.slices; slice += 4u) {
        {% for next in range(4) -%}
        let part{{next}} = partial_sums[min(slice + {{next}}u, params.slices - 1u) * params.threads + item];
        sum += select(vec4<Sum>(), part{{next}}, slice + {{next}}u < params.slices);
        {% endfor %}
    }
    let quads = (params.n + 3u) / 4u;
    finish(item / quads / params.m, item / quads % params.m, item % quads * 4u, sum);
}
