// Finds how far the elements of `source` reach below and above zero.
//
// Expects: `quantisation.wgsl`, `load_source(index)`, UNROLL and `params.source_length`.

var<workgroup> gathered: array<atomic<u32>, 2>;

// The extent that a whole workgroup finds. It takes every `parts`th run of THREADS vec4s, from the run `part` on.
fn extent_of_part(part: u32, parts: u32, thread: u32) -> Extent {
    if thread < 2u { atomicStore(&gathered[thread], 0u); }
    workgroupBarrier();
    let vec4s = (params.source_length + 3u) / 4u;
    let stride = parts * THREADS;
    var extent = Extent();
    for (var first = part * THREADS + thread; first < vec4s; first += UNROLL * stride) {
        // A vec4 past the end repeats the last.
        {% for turn in range(UNROLL) -%}
        let at{{turn}} = 4u * min(first + {{turn}}u * stride, vec4s - 1u);
        var vector{{turn}} = vec4f();
        {% endfor %}
        if loads_together(first) {
            {% for turn in range(UNROLL) -%}
            vector{{turn}} = load_source(at{{turn}});
            {% endfor %}
        }
        {% for turn in range(UNROLL) -%}
        extent = max(extent, extent_of(select(vec4f(), vector{{turn}}, components_before(at{{turn}}, params.source_length))));
        {% endfor %}
    }
    atomicMax(&gathered[0], extent.x);
    atomicMax(&gathered[1], extent.y);
    workgroupBarrier();
    return vec2(atomicLoad(&gathered[0]), atomicLoad(&gathered[1]));
}
