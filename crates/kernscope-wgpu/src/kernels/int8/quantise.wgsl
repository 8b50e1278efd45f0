// Quantises a tensor by its range. Each workgroup finds that range for itself, in `source`: the tensor if it is small,
// and otherwise the ranges of its parts.
//
// Expects: `range.wgsl` with all that it expects, `load_x(index)`, `store_codes(index, vec4)`, the buffers `scale` and
// `zero_point`, VEC4S_PER_THREAD and `params.vec4s`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = workgroup_number(workgroup) * VEC4S_PER_THREAD * THREADS + thread;
    // These loads are under way while the range is found.
    {% for turn in range(VEC4S_PER_THREAD) -%}
    let at{{turn}} = first + {{turn}}u * THREADS;
    var vector{{turn}} = vec4f();
    if at{{turn}} < params.vec4s { vector{{turn}} = load_x(4u * at{{turn}}); }
    {% endfor %}
    let quantisation = quantisation_of(extent_of_part(0u, 1u, thread));
    if first == 0u {
        scale[0] = quantisation.scale;
        zero_point[0] = u32(quantisation.zero_point);
    }
    {% for turn in range(VEC4S_PER_THREAD) -%}
    if at{{turn}} < params.vec4s { store_codes(4u * at{{turn}}, vec4u(encode(vector{{turn}}, quantisation))); }
    {% endfor %}
}
